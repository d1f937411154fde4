// A thread turns each genome into a list of live links.
#include "../../shared/genomes.h"

KERNEL(64, pack) {
  Reader call(launch);
  const GENOMES genomes(call);
  const Networks networks(genomes, call);
  if (Thread() < genomes.size) networks.Pack(genomes, Thread());
}
