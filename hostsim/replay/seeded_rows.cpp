#include "hostsim/replay/seeded_rows.hpp"

#include <unistd.h>

#include <cstring>

#include "hotrow/memory/cores.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/hash.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow {
namespace {

/// Each 16 bits keep their sign and fraction, under the top bits of a harmless exponent.
std::uint64_t seeded_word(std::uint64_t seed, std::size_t index) {
  return (random_bits(seed, index) & 0x87FF87FF87FF87FF) | 0x3800380038003800;
}

}  // namespace

void fill_seeded(Rows rows, std::uint64_t seed) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  constexpr std::size_t kLeastShareWords = std::size_t{4} << 20;
  const std::size_t words = rows.extent() / kWord;
  share_among_cores(words, kLeastShareWords,
                    [=, data = rows.data](std::size_t first, std::size_t end) {
                      for (std::size_t index = first; index < end; ++index) {
                        const std::uint64_t word = seeded_word(seed, index);
                        std::memcpy(data + index * kWord, &word, kWord);
                      }
                    });
  if (const std::size_t rest = rows.extent() % kWord; rest != 0) {
    const std::uint64_t word = seeded_word(seed, words);
    std::memcpy(rows.data + words * kWord, &word, rest);
  }
}

HostTable seeded_table(std::size_t rows, std::size_t row_bytes) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  require(rows <= memory / row_bytes, "a table of ", rows, " rows of ", row_bytes,
          " bytes does not fit in this machine's ", format_bytes(memory), " of memory");
  HostTable table(rows, row_bytes);
  fill_seeded(table.rows(), 0);
  return table;
}

}  // namespace hotrow
