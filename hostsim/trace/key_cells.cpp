#include "hostsim/trace/key_cells.hpp"

#include <algorithm>
#include <set>

#include "hostsim/trace/cells.hpp"
#include "hostsim/trace/rows.hpp"
#include "hotrow/spec/error.hpp"

namespace hotrow {
namespace {

using namespace std::string_view_literals;

// The classes of a byte.
constexpr std::uint8_t kSeparator = 1;
constexpr std::uint8_t kMark = 2;
constexpr std::uint8_t kBlank = 4;
constexpr std::uint8_t kBracket = 8;
constexpr std::uint8_t kComma = 16;

/// What usually stands between the ids of a list, apart from blanks, and seldom in an id.
constexpr std::string_view kMarks = "|^;,\1\2\3";
constexpr std::string_view kBlanks = " \t\r\n";
/// These are as usual in ids.
constexpr std::string_view kWeakMarks = "_-:/#&+~@*!$%";
/// Those of them that join the words of a name or a path.
constexpr std::string_view kJoiningMarks = "_-:/+%";

bool is_enclosed(std::string_view text, char opening, char closing) {
  return text.size() >= 2 && text.front() == opening && text.back() == closing;
}

std::string ask_about_list(std::string_view id, char mark) {
  return concat(excerpt(id), " could be one id or a list of ids; give --list-separator ",
                shell_word_of_separator({&mark, 1}), " to cut it, or --list-separator none");
}

/// Takes a `text` in quotes, as Python or JSON writes it, if `list` starts with one.
bool pop_quoted(std::string_view& list, std::string_view& text) {
  const std::size_t opening = list.starts_with("u'") || list.starts_with("b'") ? 1 : 0;
  const char quote = list[opening];
  if (quote != '\'' && quote != '"') return false;
  std::size_t end = opening + 1;
  while (end < list.size() && list[end] != quote) end += list[end] == '\\' ? 2 : 1;
  if (end >= list.size()) return false;
  text = list.substr(opening + 1, end - opening - 1);
  list.remove_prefix(end + 1);
  return true;
}

/// `12:0.5`.
bool has_weight(std::string_view id) {
  const std::size_t colon = id.rfind(':');
  return colon != std::string_view::npos && id.find('.', colon) != std::string_view::npos &&
         number_of<double>(id.substr(colon + 1));
}

/// `N5-0` and `N6-1`, as in a list of what was shown and whether it was clicked.
bool end_in_labels(std::span<const std::string_view> ids) {
  const auto count = [&](std::string_view end) {
    return std::ranges::count_if(
        ids, [&](std::string_view id) { return id.size() > 2 && id.ends_with(end); });
  };
  return count("-0") > 0 && count("-1") > 0 && count("-0") + count("-1") == std::ssize(ids);
}

/// Whether `mark` cuts the ids into like pieces, and not always into as many: `5_6_7` and `8`.
bool cuts_into_lists(std::span<const std::string_view> ids, char mark) {
  std::set<std::size_t> lengths;
  for (std::string_view id : ids) {
    const std::string_view stem = stem_of(id.substr(0, id.find(mark)));
    std::size_t length = 0;
    for (; !id.empty(); ++length) {
      const std::string_view piece = id.substr(0, id.find(mark));
      if (stem_of(piece) != stem || piece == stem) return false;
      id.remove_prefix(std::min(piece.size() + 1, id.size()));
    }
    lengths.insert(length);
  }
  return lengths.size() > 1 && *lengths.rbegin() > 2;
}

std::string_view pop_word(std::string_view& text, std::string_view marks) {
  const std::string_view word = text.substr(0, text.find_first_of(marks));
  text.remove_prefix(std::min(text.find_first_not_of(marks, word.size()), text.size()));
  return word;
}

/// Whether a word that starts one cell comes later in another, as the ids of lists do.
bool share_words(std::span<const std::string_view> cells, std::string_view marks) {
  std::set<std::string_view> first_words;
  std::set<std::string_view> later_words;
  for (std::string_view cell : cells) {
    cell = trim(cell);
    first_words.insert(pop_word(cell, marks));
    while (!cell.empty()) later_words.insert(pop_word(cell, marks));
  }
  return std::ranges::any_of(later_words, [&](auto word) { return first_words.contains(word); });
}

/// `2024-03-01 12:30:00`, which may be a category like any other.
bool is_date_and_time(std::string_view text) {
  const std::string_view date = pop_word(text, kBlanks);
  const std::string_view time = pop_word(text, kBlanks);
  return has_any(date, "-/") && date.find_first_not_of("0123456789-/") == std::string_view::npos &&
         has_any(time, ":") && !has_digit(text);
}

bool is_phrase(std::string_view cell) { return has_any(trim(cell), kBlanks); }

/// As opposed to a few names such as `New York` among `Oslo` and `Lima`.
bool could_be_lists_of_words(std::span<const std::string_view> cells) {
  const std::set<std::string_view> distinct(cells.begin(), cells.end());
  return std::ranges::count_if(distinct, is_phrase) * 2 >= std::ssize(distinct) ||
         share_words(cells, kBlanks);
}

}  // namespace

bool has_several_ids(std::string_view text) {
  int ids = 0;
  while (!text.empty()) ids += has_digit(pop_word(text, kBlanks)) ? 1 : 0;
  return ids > 1;
}

bool is_bracketed(std::string_view cell) {
  if (!is_enclosed(cell, '[', ']')) return false;
  // Not `[CLS] 5 6 [SEP]`.
  const std::size_t closing = cell.find(']');
  return closing + 1 == cell.size() || has_any(cell.substr(1, closing), "['\"");
}

KeyCells::KeyCells(const TraceOptions& options) : text_ids_(options.text_ids) {
  const auto add = [&](std::string_view bytes, std::uint8_t kind) {
    for (const unsigned char byte : bytes) classes_[byte] |= kind;
  };
  add(kMarks, kMark);
  add(kBlanks, kBlank);
  add("[]{}()", kBracket);
  add(",", kComma);
  if (!options.list_separators) return;
  const std::string& separators = *options.list_separators;
  form_ = separators.empty() ? Form::unchecked : Form::separated;
  add(separators, kSeparator);
  if (has_any(separators, " ")) add(kBlanks, kSeparator);
}

void KeyCells::expect_single_ids() {
  if (form_ == Form::unknown) form_ = Form::unchecked;
}

std::uint8_t KeyCells::classes_of(std::string_view text) const {
  std::uint8_t found = 0;
#pragma GCC unroll 4
  for (const unsigned char byte : text) found |= classes_[byte];
  return found;
}

void KeyCells::choose_form(std::span<const std::string_view> cells) {
  for (const std::string_view cell : cells) {
    if (cell.empty() || is_missing_value(cell)) continue;
    form_ = is_bracketed(trim(cell)) ? Form::bracketed : Form::single;
    if (form_ == Form::single) return;
  }
}

std::span<const std::string_view> KeyCells::cut(std::span<const std::string_view> cells,
                                                std::vector<std::size_t>& ends,
                                                const PlaceOf& place_of) {
  if (form_ == Form::unknown) choose_form(cells);
  if (holds_lists() && !blanks_are_text_) {
    blanks_are_text_ = std::ranges::any_of(cells, [&](std::string_view cell) {
      return (classes_of(cell) & (is_bracketed(cell) ? kSeparator | kComma : kSeparator)) != 0;
    });
  }
  ids_.clear();
  ends.resize(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (form_ == Form::unchecked || classes_of(cells[i]) == 0) {
      if (!cells[i].empty()) ids_.push_back(cells[i]);
    } else if (const std::string fault = cut_cell(cells[i]); !fault.empty()) {
      refuse(place_of(i), ": ", fault);
    }
    ends[i] = ids_.size();
  }
  const PlaceOf place_of_id = [&](std::size_t id) {
    return place_of(std::ranges::upper_bound(ends, id) - ends.begin());
  };
  check_phrases(place_of_id);
  if (!has_checked_ids_ && !ids_.empty() && form_ != Form::unchecked) {
    check_first_ids(place_of_id);
  }
  return ids_;
}

void KeyCells::check_phrases(const PlaceOf& place_of_id) {
  // After so many, the column is known to hold names.
  constexpr std::size_t kEnoughPhrases = 4096;
  if (phrases_ == checked_phrases_ || checked_phrases_ >= kEnoughPhrases) return;
  checked_phrases_ = phrases_;
  if (!could_be_lists_of_words(ids_)) return;
  const auto id = std::ranges::find_if(ids_, is_phrase);
  refuse(place_of_id(id - ids_.begin()), ": ", ask_about_list(*id, ' '));
}

void KeyCells::check_first_ids(const PlaceOf& place_of_id) {
  has_checked_ids_ = true;
  if (!text_ids_ && std::ranges::count_if(ids_, has_weight) * 2 > std::ssize(ids_)) {
    const auto id = std::ranges::find_if(ids_, has_weight);
    refuse(place_of_id(id - ids_.begin()), ": ", excerpt(*id),
           " looks like an id with a weight; remove the weights, or give --text-ids if all of it "
           "is the id");
  }
  if (!text_ids_ && holds_lists() && end_in_labels(ids_)) {
    refuse(place_of_id(0), ": ", excerpt(ids_[0]),
           " and the other ids seem to end in a label of 0 or 1; remove the labels, or give "
           "--text-ids if they are part of the ids");
  }
  if (form_ != Form::single) return;
  for (const char mark : kWeakMarks) {
    const auto id = std::ranges::find_if(
        ids_, [&](std::string_view text) { return text.find(mark) != std::string_view::npos; });
    if (id == ids_.end()) continue;
    if (cuts_into_lists(ids_, mark) ||
        (!has_any(kJoiningMarks, {&mark, 1}) && share_words(ids_, {&mark, 1}))) {
      refuse(place_of_id(id - ids_.begin()), ": ", ask_about_list(*id, mark));
    }
  }
}

std::string KeyCells::cut_cell(std::string_view cell) {
  const std::string_view text = trim(cell);
  if (holds_lists()) {
    const bool other_brackets = is_enclosed(text, '{', '}') || is_enclosed(text, '(', ')');
    if (is_bracketed(text) || (other_brackets && form_ == Form::separated)) {
      return cut_list(text.substr(1, text.size() - 2), true);
    }
    if (form_ == Form::separated) return cut_list(text, false);
  }
  ids_.push_back(cell);
  if (is_date_and_time(text)) return {};
  if (form_ == Form::single && is_phrase(text) && !has_any(text, "[{") &&
      (classes_of(text) & kMark) == 0 && !has_several_ids(text)) {
    ++phrases_;
    return {};
  }
  return doubt_about(text, false);
}

std::string KeyCells::cut_list(std::string_view list, bool in_brackets) {
  std::uint8_t separators = kSeparator;
  if (in_brackets) separators |= blanks_are_text_ ? kComma : kComma | kBlank;
  const auto class_at = [&](std::size_t at) {
    return classes_[static_cast<unsigned char>(list[at])];
  };
  while (!list.empty()) {
    std::string_view id;
    if ((class_at(0) & (separators | kBlank)) != 0) {
      list.remove_prefix(1);
    } else if (in_brackets && !is_digit(list[0]) && pop_quoted(list, id)) {
      if (list.starts_with(':')) return "it holds a dict, which is not read from text";
      if (!id.empty()) ids_.push_back(id);
    } else {
      std::uint8_t found = 0;
      std::size_t end = 0;
      for (; end < list.size() && (class_at(end) & separators) == 0; ++end) found |= class_at(end);
      id = list.substr(0, end);
      list.remove_prefix(end);
      if (found != 0) id = id.substr(0, id.find_last_not_of(kBlanks) + 1);
      if (in_brackets && !is_digit(id[0])) {
        if (is_missing_value(id)) continue;
        if (id == "...") return "its list was printed with '...' in place of most ids";
        if (has_any(id.substr(0, 1), "[({") && !text_ids_) {
          return concat(excerpt(id), " starts a list inside a list, which is not read from text");
        }
      }
      ids_.push_back(id);
      if (found == 0 || text_ids_) continue;
      if (std::string doubt = doubt_about(id, true); !doubt.empty()) return doubt;
    }
  }
  return {};
}

std::string KeyCells::doubt_about(std::string_view id, bool in_list) const {
  std::size_t mark = id.find_first_of(kMarks);
  if (mark == std::string_view::npos && (!in_list || !blanks_are_text_ || has_several_ids(id))) {
    mark = id.find_first_of(kBlanks);
  }
  if (mark != std::string_view::npos && !in_list) {
    return ask_about_list(id, has_any(id.substr(mark, 1), kBlanks) ? ' ' : id[mark]);
  }
  if (mark != std::string_view::npos) {
    return concat(excerpt(id), " in a list could be one id or several; add ",
                  shell_quoted(id.substr(mark, 1)),
                  " to the characters of --list-separator to cut it, or give --text-ids");
  }
  if (id == "[]" && !in_list) return ask_about_list(id, ',');
  for (const std::string_view pair : {"[]"sv, "{}"sv, "()"sv}) {
    const std::size_t opening = id.find(pair[0]);
    const bool opens_list =
        opening != std::string_view::npos && opening + 1 < id.size() &&
        (is_digit(id[opening + 1]) || has_any(id.substr(opening + 1, 1), "'\""));
    if (opens_list && id.find(pair[1]) == std::string_view::npos) {
      return concat(excerpt(id), " opens a list that it does not close; a list needs quotes if ",
                    "it holds the separator of the columns. If this is an id, give ",
                    in_list ? "--text-ids" : "--list-separator none");
    }
  }
  return {};
}

}  // namespace hotrow
