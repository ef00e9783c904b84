#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "api/context.h"

namespace meshwright::gui {

/// Why work failed, and where in the job if that is known.
struct Failure {
  std::string cause;
  std::string key;
  int line = 0;

  std::string text() const { return key.empty() ? cause : key + ": " + cause; }
};

/// Runs work off the window's thread. Only the newest counts: starting more cancels the work before it and drops its
/// result, and so does this object's death. So work may use only what it owns.
class Background {
 public:
  /// From the worker: runs a function on the window's thread, unless the work is stale by then.
  using Post = std::function<void(std::function<void()>)>;

  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { cancel(); }

  /// Calls `work(CancelToken)`, then `done(its result)` or `failed` on the window's thread.
  template <typename Job, typename Done>
  void start(Job work, Done done, std::function<void(const Failure&)> failed) {
    start_posting(
        [work = std::move(work), done = std::move(done)](CancelToken token, const Post& post) {
          post([done, result = std::make_shared<decltype(work(token))>(work(token))] { done(std::move(*result)); });
        },
        std::move(failed));
  }
  /// The same for `work(const api::Context&)`, whose progress reaches `progressed` on the window's thread.
  template <typename Request, typename Done>
  void request(Request work, Done done, std::function<void(const Failure&)> failed,
               std::function<void(const api::Progress&)> progressed) {
    start_posting(
        [work = std::move(work), done = std::move(done), progressed = std::move(progressed)](CancelToken token,
                                                                                             const Post& post) {
          const api::Context context{
              token, [&](const api::Progress& state) { post([progressed, state] { progressed(state); }); }};
          post([done, result = std::make_shared<decltype(work(context))>(work(context))] { done(std::move(*result)); });
        },
        std::move(failed));
  }
  void start_posting(std::function<void(CancelToken, const Post&)> work, std::function<void(const Failure&)> failed);
  void cancel();

  /// Handles events until no work is left, for export and tests.
  static void settle();
  /// Waits for cancelled work to end, before the program does.
  static void drain();

 private:
  std::shared_ptr<std::atomic<bool>> stale_;
};

}  // namespace meshwright::gui
