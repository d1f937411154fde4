// The functions of CUDA's driver that the launcher calls, for images that are shared libraries.
//
// A block's threads are coroutines. Each runs as far as it can before the next starts, so a missing
// barrier gives a wrong result. Blocks and threads go forwards and backwards in turn, launch by
// launch.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <mutex>
#include <string>

#include "../call.h"
#define EMULATOR_DRIVER
#include "emulator.h"

namespace emulator {

Index thread, block, block_size, grid_size;

namespace {

constexpr int kMaxThreads = 1024, kStackBytes = 1 << 18;
// As CUDA numbers them.
enum Error { kSuccess, kInvalidValue, kInvalidImage = 200, kNotFound = 500, kDeadlock = 719 };

// What is posted in one round is still read while the next is being posted.
struct Barrier {
  unsigned num_waiting, round;
  int posted[2][kMaxThreads];
};

// Unlike `swapcontext`, a jump makes no system call, and a generation needs millions.
struct Context {
  void* saved[5];
};

struct Coroutine {
  Context context;
  bool exists, is_done;
  const Barrier* waits_at;
  unsigned round;

  bool MayRun() const { return !is_done && !(waits_at && waits_at->round == round); }
};

Context scheduler;
Coroutine coroutines[kMaxThreads];
Barrier of_warps[kMaxThreads / 32], of_block;
void (*kernel)(Call);
const Call* call;

[[gnu::noinline, gnu::no_sanitize_address]] void Jump(Context& to) {
  __builtin_longjmp(to.saved, 1);
}

[[gnu::noinline, gnu::no_sanitize_address]] void Switch(Context& from, Context& to) {
  if (!__builtin_setjmp(from.saved)) Jump(to);
}

// A coroutine's whole life: its thread of one block after another.
void Serve() {
  for (Coroutine& own = coroutines[thread.x];; Switch(own.context, scheduler)) {
    kernel(*call);
    own.is_done = true;
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] void Start() {
  static ucontext_t first;
  getcontext(&first);
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  first.uc_stack.ss_sp = stack, first.uc_stack.ss_size = kStackBytes;
  makecontext(&first, Serve, 0);
  if (!__builtin_setjmp(scheduler.saved)) setcontext(&first);
}

// False if threads wait at a barrier that the others never reach.
bool RunBlock(bool backwards) {
  const unsigned size = block_size.x;
  for (unsigned each = 0; each < size; ++each) coroutines[each].is_done = false;
  for (unsigned num_done = 0, num_run = 0; num_done < size; num_run = 0) {
    for (unsigned place = 0; place < size; ++place) {
      thread = {backwards ? size - 1 - place : place, 0};
      Coroutine& own = coroutines[thread.x];
      if (!own.MayRun()) continue;
      own.waits_at = nullptr;
      own.exists ? Switch(scheduler, own.context) : Start();
      own.exists = true, num_done += own.is_done, ++num_run;
    }
    if (num_run == 0) return false;
  }
  return true;
}

void AbandonBlock() {
  for (Coroutine& each : coroutines) each = {};
  for (Barrier& each : of_warps) each.num_waiting = 0;
  of_block.num_waiting = 0;
}

}  // namespace

const int* Share(bool in_warp, int value) {
  Barrier& barrier = in_warp ? of_warps[thread.x / 32] : of_block;
  int* posted = barrier.posted[barrier.round % 2];
  posted[in_warp ? thread.x % 32 : thread.x] = value;
  if (++barrier.num_waiting == (in_warp ? 32 : block_size.x)) {
    barrier.num_waiting = 0, ++barrier.round;
  } else {
    Coroutine& own = coroutines[thread.x];
    own.waits_at = &barrier, own.round = barrier.round;
    Switch(own.context, scheduler);
  }
  return posted;
}

#pragma GCC visibility push(default)
extern "C" {

// The file stays open, so that no later image gets its name.
int cuLibraryLoadData(void** library, const char* code, void*, void*, unsigned, void*, void*,
                      unsigned) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(code);
  const ssize_t size = header->e_shoff + header->e_shnum * header->e_shentsize;
  const int file = memfd_create("image", MFD_CLOEXEC);
  if (write(file, code, size) != size) return kInvalidImage;
  *library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return *library ? kSuccess : kInvalidImage;
}

int cuLibraryGetKernel(void** found, void* library, const char* name) {
  return (*found = dlsym(library, name)) ? kSuccess : kNotFound;
}

int cuLaunchKernel(void* function, unsigned num_blocks, unsigned num_runs, unsigned,
                   unsigned num_threads, unsigned, unsigned, unsigned, void*, void** parameters,
                   void*) {
  if (num_blocks < 1 || num_blocks >= 1u << 31 || num_runs < 1 || num_runs > 65535 ||
      num_threads > kMaxThreads)
    return kInvalidValue;
  static std::mutex mutex;
  static bool backwards;
  std::lock_guard lock(mutex);
  backwards = !backwards;
  kernel = reinterpret_cast<void (*)(Call)>(function), call = static_cast<Call*>(*parameters);
  grid_size = {num_blocks, num_runs}, block_size = {num_threads, 1};
  for (long turn = 0, total = long{num_blocks} * num_runs; turn < total; ++turn) {
    const long number = backwards ? total - 1 - turn : turn;
    block = {unsigned(number % num_blocks), unsigned(number / num_blocks)};
    if (!RunBlock(backwards)) return AbandonBlock(), kDeadlock;
  }
  return kSuccess;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace emulator
