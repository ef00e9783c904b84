#include <fmt/core.h>

#include <QApplication>
#include <QBuffer>
#include <QCommandLineParser>
#include <QSettings>
#include <QTemporaryDir>
#include <clocale>
#include <cstdlib>

#include "gui/app/strings.h"
#include "gui/views/view.h"
#include "gui/window/main_window.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/base/version.h"
#include "model/job/job.h"

namespace meshwright::gui {
namespace {

constexpr int kBadInput = 2, kFailed = 3;

constexpr std::string_view kUsage = R"(Design a layout, see what it does, and see why it is slow.

Usage: meshwright-gui [JOB] [key=value ...] [options]

JOB is a job file, an example's name, a config.json, a framework's script or settings, a training log,
a checkpoint or a run database. Profiler traces, as files or a folder, may come beside it.

  --view NAME        mesh, reshard, pipeline, timeline, memory, traffic, search, sweep, runs or trace
  --export FILE      Write the view's picture as .png or .svg, and exit. Needs no display
  --screenshot FILE  The same for the whole window, as .png
  --size WxH         The window's size; 1366x768 at first
  --theme NAME       light or dark
  --db FILE          The run database; else $MESHWRIGHT_DB, else the one in the user's data folder
  --version, --help
)";

std::string option(const QCommandLineParser& parser, const char* name) { return parser.value(name).toStdString(); }

void open_words(MainWindow& window, const QStringList& words) {
  std::optional<Opened> job;
  std::vector<std::string> assignments, traces;
  for (const QString& given : words) {
    const std::string word = given.toStdString();
    if (is_override(word) && !QFile::exists(given)) {
      assignments.push_back(word);
    } else if (Opened opened = api::open_file(word); !opened.database.empty()) {
      window.open(opened);
    } else if (!opened.traces.empty()) {
      traces.push_back(opened.traces.front());
    } else if (std::exchange(job, std::move(opened))) {
      throw InputError("command line: '{}' is neither key=value nor the only job", word);
    }
  }
  if (!traces.empty()) window.open({.traces = traces});
  if (!job && assignments.empty()) return;
  if (!job) job = {.name = "job"};
  if (!job->settings.empty()) {
    return window.open(
        api::open_settings({.file = job->settings, .from = job->settings_from, .changes = {.overrides = assignments}}));
  }
  const std::string as_saved = job->text;
  for (const std::string& each : assignments)
    job->text = with_key(job->text, each.substr(0, each.find('=')), each.substr(each.find('=') + 1));
  window.open(*job);
  window.workspace().document().setModified(!job->path.empty() && job->text != as_saved);
}

QSize read_size(const std::string& text) {
  const std::vector<std::string_view> sides = split(text, 'x');
  const auto width = parse_integer(sides[0]).value_or(0), height = parse_integer(sides.back()).value_or(0);
  if (sides.size() != 2 || width < 800 || height < 500 || std::max(width, height) > 8000)
    throw InputError("--size: expected WIDTHxHEIGHT from 800x500 to 8000x8000, found '{}'", text);
  return {static_cast<int>(width), static_cast<int>(height)};
}

void write_pictures(MainWindow& window, const QCommandLineParser& parser) {
  const Workspace& workspace = window.workspace();
  Background::settle();
  if (parser.isSet("export")) {
    if (const std::optional<Failure>& failure = workspace.failure()) {
      throw InputError("{}{}: {}", workspace.path().empty() ? workspace.name() : workspace.path(),
                       failure->line > 0 ? fmt::format(":{}", failure->line) : "", failure->text());
    }
    const View& view = window.current_view();
    if (!workspace.analysis() && !workspace.trace() && !view.failure() && view.objectName() != "runs")
      throw InputError("--export: give a job to draw");
    if (parser.isSet("view") && view.objectName() != parser.value("view").toLower())
      throw InputError("--view: {} does not apply to this job", option(parser, "view"));
    if (view.failure()) throw InputError(view.failure()->cause);
    window.export_picture(option(parser, "export"));
  }
  if (parser.isSet("screenshot")) {
    QBuffer bytes;
    window.grab().save(&bytes, "PNG");
    write_file(option(parser, "screenshot"), bytes.data().toStdString());
  }
}

int run_window(const QCommandLineParser& parser, bool draws_only) {
  const bool system_is_dark = !draws_only && QApplication::palette().window().color().lightness() < 128;
  const std::string wanted = lower(option(parser, "theme"));
  if (parser.isSet("theme") && wanted != "light" && wanted != "dark")
    throw InputError("--theme: expected light or dark, found '{}'", wanted);
  apply_theme(wanted.empty() ? QSettings().value("dark", system_is_dark).toBool() : wanted == "dark");
  MainWindow window;
  if (parser.isSet("size")) window.resize(read_size(option(parser, "size")));
  if (parser.isSet("db")) window.workspace().use_database(option(parser, "db"));
  open_words(window, parser.positionalArguments());
  if (parser.isSet("view")) window.show_view(option(parser, "view"));
  window.show();
  if (!draws_only) return QApplication::exec();
  write_pictures(window, parser);
  return 0;
}

int run(int argc, char** argv) {
  QStringList words;
  for (int at = 0; at < argc; ++at) words << QString::fromLocal8Bit(argv[at]);
  QCommandLineParser parser;
  for (const char* name : {"view", "export", "screenshot", "size", "theme", "db"})
    parser.addOption({name, "", "value"});
  parser.addOptions({QCommandLineOption(QStringList{"h", "help"}), QCommandLineOption("version")});
  if (!parser.parse(words)) throw InputError("{} See --help.", parser.errorText().toStdString());
  if (parser.isSet("help") || parser.isSet("version")) {
    fmt::print("{}", parser.isSet("help") ? std::string(kUsage) : fmt::format("meshwright-gui {}\n", version()));
    return 0;
  }
  const bool draws_only = parser.isSet("export") || parser.isSet("screenshot");
  const bool has_display = !qEnvironmentVariableIsEmpty("DISPLAY") || !qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY");
  if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
    if (!has_display && !draws_only)
      throw InputError("there is no display. Use `ssh -X`, or draw a view with --export FILE");
    if (!has_display || parser.isSet("export")) qputenv("QT_QPA_PLATFORM", "offscreen");
  }
  if (draws_only) qputenv("QT_LOGGING_RULES", "*.warning=false");

  int program_only = 1;
  const QApplication application(program_only, argv);
  std::setlocale(LC_NUMERIC, "C");
  QApplication::setOrganizationName("meshwright");
  QApplication::setApplicationName("meshwright-gui");
  // A picture must not depend on how the window was last left, nor change that.
  const QTemporaryDir no_settings;
  if (draws_only) QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, no_settings.path());
  const auto drain = qScopeGuard(Background::drain);
  return run_window(parser, draws_only);
}

}  // namespace
}  // namespace meshwright::gui

int main(int argc, char** argv) {
  using namespace meshwright;
  try {
    return gui::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "meshwright-gui: {}\n", printable(error.what()));
    return dynamic_cast<const InputError*>(&error) != nullptr ? gui::kBadInput : gui::kFailed;
  }
}
