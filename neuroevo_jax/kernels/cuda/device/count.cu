// A warp puts each genome's links into one open-addressed set, in which none is 0.
#include "../../shared/markings.h"
#include "teams.h"

struct alignas(16) FourPlaces {
  int32_t of[4];
};

struct Counting : CountTask {
  float num_genes;  // of all genomes, to rounding
  int32_t *num_distinct, *num_links, *set;
  int64_t room;  // the part of the set that is used

  INLINE explicit Counting(Reader& call)
      : CountTask(call),
        num_genes(*call.Argument<float>()),
        num_distinct(call.Result<int32_t>()),
        num_links(call.Result<int32_t>()),
        set(call.Result<int32_t>()) {
    // The least power of two over `wanted` is one more in its exponent, and zeros after that.
    const float wanted = std::max(1.25f * num_genes, 2.f);
    const float power = AsFloats((AsInts(wanted) & kInfinityBits) + (1 << 23));
    room = std::min<int64_t>(power, call.Count());
  }

  // Whether it was new.
  bool Insert(int32_t marking) const {
    const uint32_t mask = room - 1;
    for (uint32_t place = Mix(uint32_t(marking)) & mask;; place = (place + 1) & mask) {
      const int32_t known = set[place] ? set[place] : atomicCAS(set + place, 0, marking);
      if (known == 0 || known == marking) return known == 0;
    }
  }
};

KERNEL(256, clear_set) {
  Reader call(launch);
  const Counting task(call);
  if (Thread() == 0) *task.num_distinct = 0;
  for (int64_t at = Thread(); at < task.room / 4; at += NumThreads())
    reinterpret_cast<FourPlaces*>(task.set)[at] = {};
}

KERNEL(128, count_links) {
  Reader call(launch);
  const Counting task(call);
  if (Warp() >= task.genes.size) return;
  int num_new = 0;
  const int num_own =
      task.Count<ByWarp>(Warp(), [&](int32_t marking) { num_new += task.Insert(marking); });
  num_new = ByWarp::Sum(num_new);
  if (Lane() == 0) task.num_links[Warp()] = num_own;
  if (Lane() == 0 && num_new) atomicAdd(task.num_distinct, num_new);
}
