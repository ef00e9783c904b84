#include <nanobind/stl/string.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "exec/launch/process.h"
#include "model/base/version.h"
#include "python/native/requests.h"
#include "python/native/values.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;

constexpr std::chrono::milliseconds kPoll(50);

/// Does the work on a thread of its own, so that the caller's can answer signals and draw progress.
class Work {
 public:
  Work(const Request& request, Value asked) : asked_(std::move(asked)) {
    const api::Context context{CancelToken(cancelled_),
                               [this](const api::Progress& progress) {
                                 const std::scoped_lock lock(mutex_);
                                 progress_ = progress;
                               },
                               [this](const std::string& warning) {
                                 const std::scoped_lock lock(mutex_);
                                 warnings_.push_back(warning);
                               }};
    answer_ = std::async(std::launch::async, [this, &request, context] { return request.answer(asked_, context); });
  }
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  /// Whatever ends the wait, as KeyboardInterrupt does, cancels the work.
  ~Work() {
    cancelled_ = true;
    const nb::gil_scoped_release release;
    if (answer_.valid()) answer_.wait();
  }

  Answer wait(const nb::callable& on_progress, const nb::callable& on_warning) {
    for (bool done = false; !done;) {
      std::optional<api::Progress> progress;
      std::vector<std::string> warnings;
      {
        const nb::gil_scoped_release release;
        done = answer_.wait_for(kPoll) == std::future_status::ready;
        const std::scoped_lock lock(mutex_);
        std::swap(progress, progress_);
        std::swap(warnings, warnings_);
      }
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      for (const std::string& warning : warnings) on_warning(python_text(warning));
      if (progress) on_progress(python_text(progress->status), progress->done, progress->total);
    }
    return answer_.get();
  }

 private:
  const Value asked_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::optional<api::Progress> progress_;
  std::vector<std::string> warnings_;
  std::future<Answer> answer_;
};

template <typename... Arguments>
[[noreturn]] void raise(const char* type, const Arguments&... arguments) {
  const nb::object made = nb::module_::import_("meshwright._errors").attr(type)(arguments...);
  PyErr_SetObject(made.type().ptr(), made.ptr());
  throw nb::python_error();
}

nb::tuple call(const std::string& name, const nb::dict& asked, const nb::callable& on_progress,
               const nb::callable& on_warning) {
  const auto request = std::ranges::find(requests(), name, &Request::name);
  if (request == requests().end()) throw nb::key_error(name.c_str());
  try {
    const Answer answer = Work(*request, from_python(asked)).wait(on_progress, on_warning);
    return nb::make_tuple(to_python(answer.keys), python_text(answer.text));
  } catch (const FieldError& error) {
    raise("InputError", python_text(error.what()), python_text(error.key), python_text(error.cause));
  } catch (const InputError& error) {
    raise("InputError", python_text(error.what()));
  } catch (const std::runtime_error& error) {
    raise("RunError", python_text(error.what()));
  }
}

nb::object types() {
  Value all = Value::map();
  for (const Request& request : requests())
    all.append(request.name, Value::map({{"request", request.request_type}, {"result", request.result_type}}));
  return to_python(all);
}

}  // namespace
}  // namespace meshwright::python

NB_MODULE(core, module) {
  using namespace meshwright;
  Interrupts::leave_to_host();
  module.def("call", python::call);
  module.def("types", python::types);
  module.def("version", [] { return std::string(version()); });
}
