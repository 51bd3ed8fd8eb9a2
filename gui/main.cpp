#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>

#include "gui/view/panels.hpp"
#include "gui/view/window.hpp"
#include "hotrow/spec/printable.hpp"

namespace hotrow::gui {
namespace {

/// Frames go on for this long after input, for tooltips and for layouts that take several to
/// settle.
constexpr double kSettlingSeconds = 0.5;
constexpr double kSettlingFrameSeconds = 0.05;
/// Only the time axis moves in these.
constexpr double kIdleFrameSeconds = 10;

struct Options {
  admin::Address address;
  std::string cache;
  float scale = 0;
  std::string controls_file;
};

/// Empty after `--help`.
std::optional<Options> parse_options(int argc, char** argv) {
  namespace po = boost::program_options;
  Options options;
  std::string token_file;
  const auto word = [](std::string& target, const char* name) {
    return po::value(&target)->value_name(name);
  };
  po::options_description known("Options", 100);
  known.add_options()
      // clang-format off
      ("socket", word(options.address.socket, "PATH"), ("the server's socket [" + options.address.socket + "]").c_str())
      ("tcp", word(options.address.tcp, "[HOST:]PORT"), "its port, in place of the socket; needs a token")
      ("token-file", word(token_file, "FILE"), "holds the token; otherwise $HOTROW_TOKEN")
      ("cache", word(options.cache, "NAME"), "which of the server's caches to show first")
      ("scale", po::value(&options.scale)->value_name("FACTOR"), "the size of everything [the monitor's]")
      ("controls", word(options.controls_file, "FILE"), "append the controls' positions, for scripts")
      ("help,h", "show this text");
  // clang-format on
  po::variables_map given;
  po::store(po::command_line_parser(argc, argv).options(known).positional({}).run(), given);
  po::notify(given);
  if (given.contains("help")) {
    std::cout << "Usage: hotrow-dashboard [OPTIONS]\n\nWatch and tune a running cache.\n\n"
              << known << "\nExample:\n  hotrow-dashboard --socket /run/recommender/hotrow.sock\n";
    return std::nullopt;
  }
  const bool scale_is_sound = options.scale >= 0.5F && options.scale <= 4;
  if (given.contains("scale") && !scale_is_sound) {
    throw std::invalid_argument("--scale must be from 0.5 to 4");
  }
  if (std::error_code missing;
      std::filesystem::equivalent(options.controls_file, token_file, missing)) {
    throw std::invalid_argument(token_file + " is also the token to read");
  }
  options.address.token = admin::read_token(token_file);
  return options;
}

void run(const Options& options) {
  Window window("hotrow – " + printable(options.address.name()), options.scale);
  Model model(options.address, options.cache, Window::wake);
  Dashboard dashboard;
  std::ofstream controls_file(options.controls_file, std::ios::app);
  std::string controls;

  double settle_until = 0;
  double next_frame = 0;
  while (window.is_open()) {
    const bool disturbed = window.wait_until(std::min(model.next_update(), next_frame));
    const double now = Window::now();
    const bool changed = model.update(now, window.is_visible());
    if (disturbed) settle_until = now + kSettlingSeconds;
    if (!disturbed && !changed && now < next_frame) continue;
    next_frame = now + (now < settle_until ? kSettlingFrameSeconds : kIdleFrameSeconds);
    if (!window.is_visible()) continue;

    window.draw([&] { dashboard.draw(model); });
    if (std::string drawn = take_controls(); drawn != controls) {
      controls = std::move(drawn);
      controls_file << controls << std::endl;  // NOLINT(performance-avoid-endl): a script waits.
      next_frame = now;                        // What has moved may move others.
    }
  }
}

}  // namespace
}  // namespace hotrow::gui

int main(int argc, char** argv) {
  try {
    if (const auto options = hotrow::gui::parse_options(argc, argv)) hotrow::gui::run(*options);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "hotrow-dashboard: " << hotrow::printable(error.what()) << '\n';
    return 2;
  }
}
