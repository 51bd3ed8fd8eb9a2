#include "table/faults.hpp"

#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

std::string what_is_wrong(const Fault& fault, const TableCore& core) {
  const std::string place = concat(fault.value, " at position ", fault.position);
  if (fault.kind == Fault::Kind::broken_offsets) {
    return concat("offset ", place, " is broken: offsets rise from 0 to the number of keys");
  }
  if (fault.kind == Fault::Kind::key_not_in_source) {
    return concat("key ", place, " is not in the source");
  }
  const BackingTable& table = core.setup.backing.at(fault.table);
  return concat("key ", place, " is out of range of table '", table.name, "', ",
                table.sparse_ids.size != 0 ? "whose sparse_ids lack it"
                                           : concat("whose keys are 0 to ", table.rows.count - 1));
}

}  // namespace

void throw_if_any(const Fault& fault, const TableCore& core, bool in_later_call) {
  if (fault.kind == Fault::Kind::none) return;
  const std::string text = concat(kOperationNames[static_cast<std::size_t>(fault.operation)], ": ",
                                  what_is_wrong(fault, core));
  throw DataError(
      in_later_call ? concat("an earlier ", text, "; this call did nothing") : text, fault,
      fault.kind == Fault::Kind::key_out_of_range ? core.setup.backing[fault.table].name : "");
}

}  // namespace hotrow
