// Sharing a range of items among XLA's own threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

// Waking another thread pays from about this many nanoseconds of work on.
constexpr double kWorthAThread = 40'000;

// Every thread that takes part calls `make_worker()` once, and then `worker(first, end)` on ranges
// of `grain` items. `finish()` runs after the last. One thread does the whole of an item, so no
// result depends on their number. `nanoseconds` is a rough cost of all items.
template <typename MakeWorker, typename Finish>
ffi::Future ShareOut(ffi::ThreadPool pool, int64_t size, int64_t grain, double nanoseconds,
                     MakeWorker make_worker, Finish finish) {
  struct Job {
    MakeWorker make_worker;
    Finish finish;
    ffi::Promise promise{};
    std::atomic<int64_t> next{0}, num_done{0};
  };
  std::shared_ptr<Job> job(new Job{make_worker, finish});
  ffi::Future future(job->promise);
  auto work = [job, size, grain] {
    // A thread that comes too late must not touch the buffers, which may be gone.
    int64_t first = job->next.fetch_add(grain), own = 0;
    if (first >= size && first > 0) return;
    for (auto worker = job->make_worker(); first < size; first = job->next.fetch_add(grain)) {
      int64_t end = std::min(first + grain, size);
      worker(first, end);
      own += end - first;
    }
    if (job->num_done.fetch_add(own) + own == size) {
      job->finish();
      job->promise.SetAvailable();
    }
  };
  int64_t wanted = std::min<int64_t>((size + grain - 1) / grain, nanoseconds / kWorthAThread);
  for (int64_t thread = 1; thread < std::min(wanted, pool.num_threads()); ++thread) {
    pool.Schedule(decltype(work)(work));
  }
  work();
  return future;
}

template <typename MakeWorker>
ffi::Future ShareOut(ffi::ThreadPool pool, int64_t size, int64_t grain, double nanoseconds,
                     MakeWorker make_worker) {
  return ShareOut(pool, size, grain, nanoseconds, make_worker, [] {});
}

// For a kernel that has done all its work in the calling thread.
inline ffi::Future Done() {
  ffi::Promise promise;
  ffi::Future future(promise);
  promise.SetAvailable();
  return future;
}
