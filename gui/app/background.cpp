#include "gui/app/background.h"

#include <QCoreApplication>
#include <QThreadPool>

#include "model/base/field.h"

namespace meshwright::gui {
namespace {

// More than the cores, so that a search or a large plan never holds up the answer to an edit.
constexpr int kThreads = 12;

int unfinished = 0;  // of the window's thread alone

QThreadPool& pool() {
  static QThreadPool threads;
  threads.setMaxThreadCount(kThreads);
  return threads;
}

void on_window_thread(std::function<void()> function) {
  QMetaObject::invokeMethod(QCoreApplication::instance(), std::move(function), Qt::QueuedConnection);
}

}  // namespace

void Background::start_posting(std::function<void(CancelToken, const Post&)> work,
                               std::function<void(const Failure&)> failed) {
  cancel();
  stale_ = std::make_shared<std::atomic<bool>>(false);
  ++unfinished;
  pool().start([stale = stale_, work = std::move(work), failed = std::move(failed)] {
    const Post post = [stale](std::function<void()> function) {
      on_window_thread([stale, function = std::move(function)] {
        if (!*stale) function();
      });
    };
    const auto fail = [&](const Failure& failure) { post([failed, failure] { failed(failure); }); };
    try {
      if (!*stale) work(CancelToken(*stale), post);
    } catch (const FieldError& error) {
      fail({error.cause, error.key, error.line});
    } catch (const std::bad_alloc&) {
      fail({"This machine ran out of memory. Try a smaller job."});
    } catch (const std::exception& error) {
      fail({error.what()});
    }
    on_window_thread([] { --unfinished; });
  });
}

void Background::cancel() {
  if (stale_) *stale_ = true;
}

void Background::settle() {
  QCoreApplication::processEvents();
  while (unfinished > 0) QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
  QCoreApplication::processEvents();
}

void Background::drain() { pool().waitForDone(); }

}  // namespace meshwright::gui
