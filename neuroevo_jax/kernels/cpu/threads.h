// Sharing a range of items among XLA's own threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

// Waking another thread pays from about this many nanoseconds of work on.
constexpr double kWorthAThread = 40'000;

// So many of XLA's threads. With just one, XLA is never called.
struct Pool {
  ffi::ThreadPool threads;
  int64_t size;
};

// What `action` threw, if anything. An exception that reached XLA would end the process.
template <typename Action>
std::optional<ffi::Error> ErrorOf(Action action) {
  try {
    action();
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "a native kernel ran out of memory");
  } catch (const std::exception& error) {
    return ffi::Error::Internal(std::string("a native kernel failed: ") + error.what());
  }
}

// Every thread that takes part calls `make_worker()` once, and then `worker(first, end)` on ranges
// of `grain` items. `finish()` runs after the last. One thread does the whole of an item, so no
// result depends on their number. `nanoseconds` is a rough cost of all items.
template <typename MakeWorker, typename Finish>
ffi::Future ShareOut(Pool pool, int64_t size, int64_t grain, double nanoseconds,
                     MakeWorker make_worker, Finish finish) {
  struct Job {
    MakeWorker make_worker;
    Finish finish;
    ffi::Promise promise{};
    std::atomic<int64_t> next{0}, num_done{0};
    std::once_flag failing{};
    std::optional<ffi::Error> error{};
  };
  std::shared_ptr<Job> job(new Job{make_worker, finish});
  ffi::Future future(job->promise);
  auto work = [job, size, grain] {
    // A thread that comes too late must not touch the buffers, which may be gone.
    int64_t first = job->next.fetch_add(grain), own = 0;
    if (first >= size && first > 0) return;
    auto take_ranges = [&](auto worker) {
      for (; first < size; first = job->next.fetch_add(grain)) {
        int64_t end = std::min(first + grain, size);
        worker(first, end);
        own += end - first;
      }
    };
    if (auto error = ErrorOf([&] { take_ranges(job->make_worker()); })) {
      std::call_once(job->failing, [&] { job->error = error; });
      take_ranges([](int64_t, int64_t) {});  // the call ends only when every item is counted
    }
    if (job->num_done.fetch_add(own) + own == size) {
      if (!job->error) job->error = ErrorOf([&] { job->finish(); });
      job->error ? job->promise.SetError(*job->error) : job->promise.SetAvailable();
    }
  };
  int64_t wanted = std::min<int64_t>((size + grain - 1) / grain, nanoseconds / kWorthAThread);
  for (int64_t thread = 1; thread < std::min(wanted, pool.size); ++thread) {
    pool.threads.Schedule(decltype(work)(work));
  }
  work();
  return future;
}

template <typename MakeWorker>
ffi::Future ShareOut(Pool pool, int64_t size, int64_t grain, double nanoseconds,
                     MakeWorker make_worker) {
  return ShareOut(pool, size, grain, nanoseconds, make_worker, [] {});
}

// For a kernel that has done all its work in the calling thread.
inline ffi::Future Done(std::optional<ffi::Error> error = std::nullopt) {
  ffi::Promise promise;
  ffi::Future future(promise);
  error ? promise.SetError(*error) : promise.SetAvailable();
  return future;
}
