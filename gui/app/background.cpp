#include "gui/app/background.h"

#include <sys/eventfd.h>

#include <QCoreApplication>
#include <QSocketNotifier>
#include <deque>
#include <future>
#include <mutex>
#include <system_error>
#include <vector>

#include "model/base/field.h"

namespace meshwright::gui {
namespace {

/// Carries functions to the window's thread. Workers make no calls to Qt, whose locks the thread sanitizer cannot see.
class Mailbox {
 public:
  Mailbox() : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (bell_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
    auto* notifier = new QSocketNotifier(bell_, QSocketNotifier::Read, QCoreApplication::instance());
    QObject::connect(notifier, &QSocketNotifier::activated, [this] {
      eventfd_t rings = 0;
      eventfd_read(bell_, &rings);
      while (const std::function<void()> function = next()) function();
    });
  }

  void send(std::function<void()> function) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(function));
    eventfd_write(bell_, 1);
  }

 private:
  std::function<void()> next() {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) return {};
    std::function<void()> first = std::move(waiting_.front());
    waiting_.pop_front();
    return first;
  }

  int bell_;
  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
};

/// Of the window's thread alone, but for the mailbox. Each work has a thread, so that a search never holds up an edit.
struct Workers {
  Mailbox mailbox;
  std::vector<std::future<void>> threads;
  int unfinished = 0;
};

Workers& workers() {
  static Workers all;
  return all;
}

void on_window_thread(std::function<void()> function) { workers().mailbox.send(std::move(function)); }

}  // namespace

void Background::start_posting(std::function<void(CancelToken, const Post&)> work,
                               std::function<void(const Failure&)> failed) {
  cancel();
  stale_ = std::make_shared<std::atomic<bool>>(false);
  std::erase_if(workers().threads, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  auto run = [stale = stale_, work = std::move(work), failed = std::move(failed)] {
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
    on_window_thread([] { --workers().unfinished; });
  };
  // Passed by value, so that a plan which the work holds is freed as it ends.
  workers().threads.push_back(std::async(
      std::launch::async, [](auto own) { own(); }, std::move(run)));
  ++workers().unfinished;
}

void Background::cancel() {
  if (stale_) *stale_ = true;
}

void Background::settle() {
  QCoreApplication::processEvents();
  while (workers().unfinished > 0) QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
  QCoreApplication::processEvents();
}

void Background::drain() { workers().threads.clear(); }

}  // namespace meshwright::gui
