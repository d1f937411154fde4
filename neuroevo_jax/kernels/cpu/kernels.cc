// The entry points for `jax.ffi`. Their Python callers check the shapes and types of the arrays.

#include <chrono>

#include "backward.h"
#include "forward.h"
#include "graphs.h"
#include "matrices.h"
#include "sorting.h"

namespace {

template <typename Genomes>
ffi::Future LossKernel(Pool pool, Reader call) {
  const Genomes genomes(call);
  const LossTask task(genomes, call);
  float* means = call.Result<float>();
  return ThroughRows(pool, genomes, task.num_rows,
                     [=](auto& space, const Group& group, int64_t first, int size) {
                       GroupLosses(genomes, task, space, group, size, means + first);
                     });
}

template <typename Genomes>
ffi::Future OutputsKernel(Pool pool, Reader call) {
  const Genomes genomes(call);
  const Rows rows(call);
  float* outputs = call.Result<float>();
  const int64_t each = genomes.slots.num_outputs * rows.num_rows;
  return ThroughRows(pool, genomes, rows.num_rows,
                     [=](auto& space, const Group& group, int64_t first, int size) {
                       GroupOutputs(genomes, rows, space, group, size, outputs + first * each);
                     });
}

ffi::Future GradientKernel(Pool pool, Reader call) {
  const Matrices genomes(call);
  const LossTask task(genomes, call);
  float *totals = call.Result<float>(), *gradient = call.Result<float>();
  return (AreMany(task.num_rows) ? Gradients<kWide> : Gradients<1>)(pool, genomes, task, totals,
                                                                    gradient);
}

template <typename Genomes>
ffi::Future PackKernel(Pool pool, Reader call) {
  const Genomes genomes(call);
  const Networks networks(genomes, call);
  return ShareOut(pool, genomes.size, 32, Cost(genomes, 0), [=] {
    return [=](int64_t first, int64_t end) {
      for (int64_t genome = first; genome < end; ++genome) networks.Pack(genomes, genome);
    };
  });
}

ffi::Future StepKernel(Pool pool, Reader call) {
  const StepTask task(call);
  return (AreMany(task.num_rows) ? Step<kWide> : Step<1>)(pool, task);
}

ffi::Future BalanceKernel(Pool pool, Reader call) { return BalanceAll(pool, BalanceTask(call)); }

// Calls `make(breeder, index, weights)` for each child. The last argument has an entry for each.
template <typename Make>
ffi::Future MakeMatrices(Pool pool, Reader& call, Matrices parents, Make make) {
  const int64_t size = call.Length(0), num_genes = parents.NumRows() * parents.MaxWidth();
  float* children = call.Result<float>();
  return ShareOut(pool, size, 32, size * 0.5 * num_genes, [=] {
    return [=, breeder = MatrixBreeder(parents)](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) make(breeder, i, children + i * num_genes);
    };
  });
}

ffi::Future SpliceKernel(Pool pool, Reader call) {
  const Matrices parents(call);
  const int32_t *left = call.Argument<int32_t>(), *right = call.Argument<int32_t>();
  const int32_t *cut = call.Argument<int32_t>(), *start = call.Argument<int32_t>();
  return MakeMatrices(pool, call, parents, [=](auto& breeder, int64_t i, float* child) {
    breeder.Splice(left[i], right[i], cut[i], start[i], child);
  });
}

ffi::Future RedrawKernel(Pool pool, Reader call) {
  const Matrices parents(call);
  RedrawRates rates = *call.Argument<RedrawRates>();
  const Seed* seeds = call.Argument<Seed>();
  return MakeMatrices(pool, call, parents, [=](auto& breeder, int64_t i, float* child) {
    breeder.RedrawWeights(i, seeds[i], rates, child);
  });
}

ffi::Future MoveKernel(Pool pool, Reader call) {
  const Matrices parents(call);
  const int64_t num_genes = parents.NumRows() * parents.MaxWidth();
  StepRates rates = *call.Argument<StepRates>();
  const Seed* seeds = call.Argument<Seed>();
  const float *gene_rates = call.Argument<float>(), *steps = call.Argument<float>();
  const int32_t* widths = call.Argument<int32_t>();
  const uint8_t* may_mutate = call.Argument<uint8_t>();
  return MakeMatrices(pool, call, parents, [=](auto& breeder, int64_t i, float* child) {
    if (may_mutate[i]) {
      breeder.Step(i, seeds[i], gene_rates[i], steps[i], widths[i], rates, child);
    } else {
      std::copy_n(parents.weights + i * num_genes, num_genes, child);
    }
  });
}

ffi::Future MatrixDifferenceKernel(Pool pool, Reader call) {
  const Matrices donors(call);
  const int64_t num_genes = donors.NumRows() * donors.MaxWidth();
  const float* weights = call.Argument<float>();
  const int32_t* widths = call.Argument<int32_t>();
  const int32_t *plus = call.Argument<int32_t>(), *minus = call.Argument<int32_t>();
  const float* scales = call.Argument<float>();
  return MakeMatrices(pool, call, donors, [=](auto& breeder, int64_t i, float* child) {
    breeder.AddDifference(weights + i * num_genes, widths[i], plus[i], minus[i], scales[i], child);
  });
}

ffi::Future BitsKernel(Pool, Reader call) {
  const uint8_t* flags = call.Argument<uint8_t>();
  uint16_t* words = call.Result<uint16_t>();
  for (int64_t genome = 0, size = call.Length(1); genome < call.Length(0); ++genome)
    PackBits(flags + genome * size, size, words + genome * ((size + 15) / 16));
  return Done();
}

// States [..., 6] and forces [...].
ffi::Future PolesKernel(Pool, Reader call) {
  const float *states = call.Argument<float>(), *forces = call.Argument<float>();
  float* results = call.Result<float>();
  for (int64_t first = 0, size = call.NumElements(); first < size; first += kLanes) {
    const int count = std::min<int64_t>(kLanes, size - first);
    Carts carts;
    Floats force;
    for (int i = 0; i < 6; ++i) Load(carts[i], states + first * 6 + i, 6, count);
    Load(force, forces + first, 1, count);
    carts = Push(carts, force);
    for (int i = 0; i < 6; ++i) Store(carts[i], results + first * 6 + i, 6, count);
  }
  return Done();
}

ffi::Future OrderKernel(Pool, Reader call) {
  const uint32_t* keys = call.Argument<uint32_t>();
  StableOrder(keys, call.Length(0), call.Result<int32_t>());
  return Done();
}

ffi::Future RanksKernel(Pool, Reader call) {
  const int32_t* levels = call.Argument<int32_t>();
  ChainRanks(levels, call.Length(0), call.Result<int32_t>());
  return Done();
}

// The time in seconds and nanoseconds, after a result that is just the argument.
ffi::Future ClockKernel(Pool, Reader call) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  call.Result<int32_t>();
  int32_t* time = call.Result<int32_t>();
  time[0] = now / std::chrono::seconds(1);
  time[1] = now % std::chrono::seconds(1) / std::chrono::nanoseconds(1);
  return Done();
}

// Its results are its first arguments. XLA cannot see that, so it fuses nothing across it.
ffi::Future FenceKernel(Pool, Reader) { return Done(); }

template <ffi::Future (*kKernel)(Pool, Reader)>
ffi::Future Start(Pool pool, Reader call) {
  std::optional<ffi::Future> future;
  const auto error = ErrorOf([&] { future.emplace(kKernel(pool, call)); });
  return error ? Done(error) : std::move(*future);
}

// The runs of a batch go to a thread each or, if they are few, each to all threads.
template <ffi::Future (*kKernel)(Pool, Reader)>
ffi::Future Enter(ffi::ThreadPool threads, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                  ffi::Span<const int32_t> sizes, ffi::Span<const int64_t> counts, int32_t rank) {
  const auto arrays = std::make_shared<const Arrays>(arguments, results, rank);
  const Pool all{threads, threads.num_threads()};
  auto start = [=](Pool pool, int64_t run) {
    return Start<kKernel>(pool, Reader(*arrays, run, sizes.begin(), counts.begin()));
  };
  if (arrays->num_runs <= 1) return arrays->num_runs ? start(all, 0) : Done();
  const ffi::CountDownPromise done(arrays->num_runs);
  ffi::Future future(done);
  const bool are_few = arrays->num_runs < 2 * all.size;
  const Pool one{threads, 1};
  auto start_runs = [=](int64_t first, int64_t end) {
    for (int64_t run = first; run < end; ++run) {
      start(are_few ? all : one, run).OnReady([left = done](const auto& error) mutable {
        left.CountDown(error.value_or(ffi::Error::Success()));
      });
    }
  };
  const int64_t grain = 1 + arrays->num_runs / 256;
  ShareOut(are_few ? one : all, arrays->num_runs, grain, arrays->num_bytes,
           [=] { return start_runs; });
  return future;
}

}  // namespace

#define KERNEL(name, function)                                                \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, Enter<function>,                        \
                                ffi::Ffi::Bind()                              \
                                    .Ctx<ffi::ThreadPool>()                   \
                                    .RemainingArgs()                          \
                                    .RemainingRets()                          \
                                    .Attr<ffi::Span<const int32_t>>("sizes")  \
                                    .Attr<ffi::Span<const int64_t>>("counts") \
                                    .Attr<int32_t>("rank"))

#pragma GCC visibility push(default)
KERNEL(matrix_loss, LossKernel<Matrices>);
KERNEL(graph_loss, LossKernel<Graphs>);
KERNEL(matrix_outputs, OutputsKernel<Matrices>);
KERNEL(graph_outputs, OutputsKernel<Graphs>);
KERNEL(matrix_gradient, GradientKernel);
KERNEL(matrix_pack, PackKernel<Matrices>);
KERNEL(graph_pack, PackKernel<Graphs>);
KERNEL(packed_step, StepKernel);
KERNEL(packed_balance, BalanceKernel);
KERNEL(matrix_splice, SpliceKernel);
KERNEL(matrix_redraw, RedrawKernel);
KERNEL(matrix_move, MoveKernel);
KERNEL(matrix_subtract, MatrixDifferenceKernel);
KERNEL(graph_breed, Breed);
KERNEL(graph_breed_over, BreedOver);
KERNEL(add_difference, AddDifferences);
KERNEL(assign_species, AssignSpecies);
KERNEL(count_links, CountLinks);
KERNEL(sketch_links, SketchLinks);
KERNEL(refill, Refill);
KERNEL(fence, FenceKernel);
KERNEL(pack_bits, BitsKernel);
KERNEL(push_poles, PolesKernel);
KERNEL(stable_order, OrderKernel);
KERNEL(chain_ranks, RanksKernel);
KERNEL(read_clock, ClockKernel);

// How many of the builds in `build.FLAGS` this processor can run. Only the first is asked.
extern "C" int num_usable_builds() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 1;
  bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? 3 : 2;
#else
  return 1;
#endif
}
#pragma GCC visibility pop
