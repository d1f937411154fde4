// One `jax.ffi` handler that launches any kernels of a compiled image. It needs no CUDA toolkit,
// since the driver is found at run time. Every array has a leading axis of runs, or of 1 if they
// share it.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "call.h"
#include "xla/ffi/api/ffi.h"

namespace {

namespace ffi = xla::ffi;

// A grid's second axis ends here.
constexpr int64_t kMaxRuns = 65535;

// The card's driver, or the emulator, which has the same functions.
class Driver {
 public:
  explicit Driver(void* library) : library_(library) {}

  template <typename... Arguments>
  int operator()(const char* name, Arguments... arguments) const {
    constexpr int kNotFound = 500;
    void* function = library_ ? dlsym(library_, name) : nullptr;
    return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kNotFound;
  }

  // An image's kernels belong to no context, so one handle serves every card.
  int FindKernel(std::string_view key, std::string_view code, const char* name, void** kernel) {
    std::lock_guard lock(mutex_);
    Image& image = images_[std::string(key)];
    if (!image.handle) {
      image.code = code;  // which the driver may read later, when its program is gone
      if (int error = (*this)("cuLibraryLoadData", &image.handle, image.code.data(), nullptr,
                              nullptr, 0u, nullptr, nullptr, 0u))
        return error;
    }
    return (*this)("cuLibraryGetKernel", kernel, image.handle, name);
  }

  std::string NameOf(int error) const {
    const char* name = nullptr;
    (*this)("cuGetErrorName", error, &name);
    return name ? name : "CUDA error " + std::to_string(error);
  }

 private:
  struct Image {
    std::string code;
    void* handle = nullptr;
  };

  void* library_;
  std::mutex mutex_;
  std::map<std::string, Image> images_;
};

// Never freed, since XLA's threads may outlive the process's destructors.
Driver& Card() {
  static Driver* driver = new Driver(dlopen("libcuda.so.1", RTLD_NOW));
  return *driver;
}
Driver* emulator = nullptr;

struct Array {
  char* data;
  size_t num_bytes;
  int64_t num_runs;
};

std::vector<Array> ArraysOf(ffi::RemainingArgs arguments, ffi::RemainingRets results) {
  std::vector<Array> arrays;
  auto add = [&](ffi::AnyBuffer each) {
    arrays.push_back(
        {static_cast<char*>(each.untyped_data()), each.size_bytes(), each.dimensions()[0]});
  };
  for (size_t i = 0; i < arguments.size(); ++i) add(*arguments.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); ++i) add(**results.get<ffi::AnyBuffer>(i));
  return arrays;
}

// `kernels` names them in order, and `grids` has the blocks and threads of each. `key` is a hash
// of the `image`.
struct Plan {
  std::string_view key, image, kernels;
  ffi::Span<const int32_t> grids;
  ffi::Span<const int64_t> counts;
};

ffi::Error Launch(Driver& driver, void* stream, const std::vector<Array>& arrays,
                  const Plan& plan) {
  if (arrays.size() > Call::kMaxArrays || plan.counts.size() > Call::kMaxCounts)
    return ffi::Error::InvalidArgument("a launch has too many arrays or counts");
  const int64_t num_runs = arrays.back().num_runs;  // the last is a result, and has them all
  for (int64_t first = 0; first < num_runs; first += kMaxRuns) {
    Call call{};
    for (size_t i = 0; i < arrays.size(); ++i) {
      call.stride[i] = arrays[i].num_runs > 1 ? arrays[i].num_bytes / arrays[i].num_runs : 0;
      call.data[i] = arrays[i].data + first * call.stride[i];
    }
    std::copy(plan.counts.begin(), plan.counts.end(), call.counts);
    std::istringstream names{std::string(plan.kernels)};
    const int32_t* grid = plan.grids.begin();
    for (std::string name; names >> name; grid += 2) {
      const unsigned blocks = grid[0], threads = grid[1];
      const unsigned runs = std::min(kMaxRuns, num_runs - first);
      void *kernel = nullptr, *parameters[] = {&call};
      int error = driver.FindKernel(plan.key, plan.image, name.c_str(), &kernel);
      if (!error) {
        error = driver("cuLaunchKernel", kernel, blocks, runs, 1u, threads, 1u, 1u, 0u, stream,
                       +parameters, nullptr);
      }
      if (error) return ffi::Error::Internal("kernel " + name + ": " + driver.NameOf(error));
    }
  }
  return ffi::Error::Success();
}

ffi::Error OnCard(void* stream, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                  std::string_view key, std::string_view image, std::string_view kernels,
                  ffi::Span<const int32_t> grids, ffi::Span<const int64_t> counts) try {
  return Launch(Card(), stream, ArraysOf(arguments, results), {key, image, kernels, grids, counts});
} catch (const std::exception& error) {  // which would end the process
  return ffi::Error::Internal(error.what());
}

// Each array is given memory of its own, whose ends a sanitizer knows, and results begin as junk.
ffi::Error Emulated(ffi::RemainingArgs arguments, ffi::RemainingRets results, std::string_view key,
                    std::string_view image, std::string_view kernels,
                    ffi::Span<const int32_t> grids, ffi::Span<const int64_t> counts) try {
  const std::vector<Array> given = ArraysOf(arguments, results);
  std::vector<Array> own = given;
  std::map<std::pair<char*, size_t>, std::vector<char>> memory;  // a result may be an argument
  for (size_t i = 0; i < given.size(); ++i) {
    auto place =
        memory.try_emplace({given[i].data, given[i].num_bytes}, given[i].num_bytes, char(0x7b))
            .first;
    own[i].data = place->second.data();
    if (i < arguments.size()) std::copy_n(given[i].data, given[i].num_bytes, own[i].data);
  }
  ffi::Error outcome = Launch(*emulator, nullptr, own, {key, image, kernels, grids, counts});
  for (size_t i = arguments.size(); i < given.size(); ++i)
    std::copy_n(own[i].data, given[i].num_bytes, given[i].data);
  return outcome;
} catch (const std::exception& error) {
  return ffi::Error::Internal(error.what());
}

}  // namespace

#define ARRAYS_AND_PLAN                        \
  RemainingArgs()                              \
      .RemainingRets()                         \
      .Attr<std::string_view>("key")           \
      .Attr<std::string_view>("image")         \
      .Attr<std::string_view>("kernels")       \
      .Attr<ffi::Span<const int32_t>>("grids") \
      .Attr<ffi::Span<const int64_t>>("counts")

#pragma GCC visibility push(default)
// The trait lets XLA put the launches into a CUDA graph. It cannot be declared from Python.
XLA_FFI_DEFINE_HANDLER_SYMBOL(on_card, OnCard,
                              ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>().ARRAYS_AND_PLAN,
                              {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(emulated, Emulated, ffi::Ffi::Bind().ARRAYS_AND_PLAN);

// Such as 13000 for CUDA 13.0, or 0 if there is no driver.
extern "C" int driver_version() {
  int version = 0;
  return Card()("cuDriverGetVersion", &version) ? 0 : version;
}

extern "C" void use_emulator(void* library) { emulator = new Driver(library); }
#pragma GCC visibility pop
