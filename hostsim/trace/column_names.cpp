#include "hostsim/trace/column_names.hpp"

#include <numeric>

#include "hostsim/trace/cells.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

/// Without the `#` of a header that is a comment, and the type of one like `item_id:token`.
std::string plain_name(std::string_view name) {
  if (name.starts_with('#')) name.remove_prefix(1);
  return lower_case(trim(name.substr(0, name.rfind(':'))));
}

std::optional<std::size_t> column_named(std::span<const std::string> names, std::string_view word) {
  using Spelling = std::string (*)(std::string_view);
  const Spelling as_it_is = [](std::string_view name) { return std::string(name); };
  for (const Spelling spelling : {as_it_is, Spelling{lower_case}, Spelling{plain_name}}) {
    const std::string wanted = spelling == as_it_is ? std::string(word) : lower_case(word);
    const auto matches = std::ranges::count(names, wanted, spelling);
    require(matches < 2, "several columns are named ", excerpt(word));
    if (matches == 1) return std::ranges::find(names, wanted, spelling) - names.begin();
  }
  return std::nullopt;
}

/// `C1-C26` goes by the numbers in the names, wherever those columns stand.
std::vector<std::size_t> range_between(std::span<const std::string> names, std::size_t first,
                                       std::size_t last) {
  const std::string stem(stem_of(plain_name(names[first])));
  const auto number_in = [&](std::size_t column) -> std::optional<std::uint64_t> {
    const std::string name = plain_name(names[column]);
    if (stem_of(name) != stem) return std::nullopt;
    return number_of<std::uint64_t>(std::string_view(name).substr(stem.size()));
  };
  const auto least = number_in(first);
  const auto most = number_in(last);
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < names.size(); ++column) {
    const auto number = number_in(column);
    if (least && most ? number >= least && number <= most : column >= first && column <= last) {
      columns.push_back(column);
    }
  }
  return columns;
}

}  // namespace

bool is_position(std::string_view word) {
  return has_digit(word) && std::ranges::count(word, '-') <= 1 &&
         word.find_first_not_of("0123456789-") == std::string_view::npos;
}

std::vector<std::size_t> columns_named(std::span<const std::string> names, std::string_view word) {
  if (const auto column = column_named(names, word)) return {*column};
  for (std::size_t dash = 0; (dash = word.find('-', dash + 1)) != std::string_view::npos;) {
    const auto first = column_named(names, word.substr(0, dash));
    if (first && dash + 1 == word.size()) {
      std::vector<std::size_t> columns(names.size() - *first);
      std::iota(columns.begin(), columns.end(), *first);
      return columns;
    }
    const auto last = first ? column_named(names, word.substr(dash + 1)) : std::nullopt;
    if (last) return range_between(names, *first, *last);
  }
  return {};
}

}  // namespace hotrow
