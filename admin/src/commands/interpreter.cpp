#include "commands/interpreter.hpp"

#include <algorithm>
#include <utility>

#include "commands/handlers.hpp"
#include "hotrow/spec/error.hpp"
#include "hotrow/spec/printable.hpp"
#include "hotrow/spec/text.hpp"

namespace hotrow::admin {
namespace {

enum class Lane : std::uint8_t {
  /// Concerns no one cache.
  server,
  /// Answered from the host's memory, also while a slow command runs.
  quick,
  slow,
};

struct Command {
  std::string_view name;
  std::string_view operands;
  std::string_view help;
  Lane lane;
  std::size_t least;
  std::size_t most;
  Answer (*handler)(const Call& call);
  std::string_view flag;
};

constexpr std::size_t kMany = 4096;
constexpr std::size_t kMaxErrorBytes = 1024;

Answer show_help(const Call& call);

// clang-format off
constexpr Command kCommands[] = {
    {"help", "[COMMAND]", "List the commands, or describe one", Lane::server, 0, 1, show_help},
    {"caches", "", "List the caches; with several, start a command with @NAME", Lane::server, 0, 0, list_caches},
    {"stats", "", "Counters, latency and each table's share", Lane::quick, 0, 0, show_stats},
    {"watch", "[SECONDS [COUNT]]", "Repeat stats until the next line arrives", Lane::quick, 0, 2, watch_stats},
    {"log", "[AFTER]", "The changes with a number above AFTER", Lane::quick, 0, 1, show_log},
    {"top", "[COUNT]", "The hottest keys of the recent traffic", Lane::slow, 0, 1, show_top},
    {"occupancy", "", "How full the sets are, and the scores in some", Lane::slow, 0, 0, show_occupancy},
    {"config", "[save FILE]", "Show the config, or write it to a YAML or JSON file", Lane::slow, 0, 2, show_or_save_config, "--force"},
    {"get", "NAME", "Show one setting", Lane::quick, 1, 1, get_setting},
    {"set", "NAME VALUE...", "Change heuristic.* or host_threads, all at once", Lane::slow, 2, 64, set_settings},
    {"undo", "", "Take back the last set", Lane::slow, 0, 0, undo_settings},
    {"try", "[NAME VALUE... | stop]", "Estimate the hit rate with another heuristic, capacity or cache_size", Lane::slow, 0, 64, try_settings, "--no-wait"},
    {"curve", "", "Estimate the hit rate at other cache sizes", Lane::slow, 0, 0, show_curve, "--no-wait"},
    {"lookup", "[TABLE:]KEY", "Show whether a key is resident, and its row; counts nothing", Lane::slow, 1, 1, look_up_key},
    {"erase", "[TABLE:]KEY...", "Remove keys from the cache", Lane::slow, 1, kMany, erase_keys},
    {"prefetch", "[TABLE:]KEY...", "Bring rows in from the backing table", Lane::slow, 1, kMany, prefetch_keys},
    {"clear", "", "Empty the cache", Lane::slow, 0, 0, clear_cache},
    {"reset-stats", "", "Count from zero", Lane::slow, 0, 0, reset_stats},
    {"record", "[start FILE | stop]", "Record the state and all operations as a trace", Lane::slow, 0, 2, record, "--force"},
    {"save", "FILE", "Write the resident keys and their scores", Lane::slow, 1, 1, save, "--force"},
    {"load", "FILE", "Replace the contents with saved keys", Lane::slow, 1, 1, load},
};
// clang-format on

const Command& command_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) names.push_back(command.name);
  return kCommands[index_of_name("command", name, names)];
}

std::string usage_of(const Command& command) {
  return concat(command.name, command.operands.empty() ? "" : " ", command.operands,
                command.flag.empty() ? "" : concat(" [", command.flag, ']'));
}

Answer show_help(const Call& call) {
  Json commands = Json::array();
  for (const Command& command : call.arguments.empty()
                                    ? std::span<const Command>(kCommands)
                                    : std::span(&command_named(call.arguments[0]), 1)) {
    commands.push_back(
        {{"name", command.name}, {"usage", usage_of(command)}, {"help", command.help}});
  }
  return {Json{{"commands", std::move(commands)}}};
}

Cache& cache_named(Caches& caches, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Cache& cache : caches) names.push_back(cache.name());
  const auto exact = std::ranges::find(names, name);
  return caches[exact != names.end() ? exact - names.begin() : index_of_name("cache", name, names)];
}

std::string line_of(const Json& object) {
  return printable(object.dump(-1, ' ', false, Json::error_handler_t::replace)) + '\n';
}

Step step_of(std::function<Answer()> work) {
  return [work = std::move(work)]() -> Reply {
    try {
      Answer answer = work();
      Reply reply{.delay = answer.delay};
      if (answer.next) reply.next = step_of(std::move(answer.next));
      if (answer.fields.is_null()) return reply;
      Json object{{"ok", true}};
      if (reply.next) object["more"] = true;
      for (auto& field : answer.fields.items()) object[field.key()] = std::move(field.value());
      reply.line = line_of(object);
      return reply;
    } catch (const std::exception& error) {
      return {error_line(error.what())};
    }
  };
}

Job parse(Caches& caches, std::string_view line, const FileAccess& files) {
  std::vector<std::string> words = split_words(line);
  if (words.empty()) return {[] { return Reply{}; }};
  Call call{caches, files, caches.size() == 1 ? &caches[0] : nullptr};
  auto word = words.begin();
  if (word->starts_with('@')) call.cache = &cache_named(caches, word++->substr(1));
  require(word != words.end(), "a command must follow the cache's name");
  const Command& command = command_named(*word++);
  for (; word != words.end(); ++word) {
    if (word->starts_with("--")) {
      require(*word == command.flag, "unknown option ", *word, "; usage: ", usage_of(command));
      call.flag = true;
    } else {
      call.arguments.push_back(std::move(*word));
    }
  }
  require(call.arguments.size() >= command.least, "too few arguments; usage: ", usage_of(command));
  require(call.arguments.size() <= command.most, command.name, " takes at most ", command.most,
          " arguments; usage: ", usage_of(command));
  require(call.cache != nullptr || command.lane == Lane::server,
          "there are several caches; name one, as in '@", caches[0].name(), ' ', command.name, "'");
  return {step_of([&command, call = std::move(call)] { return command.handler(call); }),
          command.lane == Lane::slow};
}

}  // namespace

Job interpret(Caches& caches, std::string_view line, const FileAccess& files) {
  try {
    return parse(caches, line, files);
  } catch (const std::exception& error) {
    return {[reply = Reply{error_line(error.what())}] { return reply; }};
  }
}

std::string success_line() { return line_of({{"ok", true}}); }

std::string error_line(std::string_view message) {
  return line_of({{"ok", false}, {"error", message.substr(0, kMaxErrorBytes)}});
}

}  // namespace hotrow::admin
