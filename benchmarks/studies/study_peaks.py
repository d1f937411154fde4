"""Moving Peaks, scenario 2 with a correlation of 0: 100 changes, 5,000 evaluations apart."""

import study_tools as tools

import neuroevo_jax as ne

PEAKS = ne.problems.MovingPeaks()
DIRECT = {"operators": PEAKS.operators}
# Each scores 100 genomes in a generation.
SPECIES_DE = {"population_size": 50, "genomes_per_species": 5, "radius": 0.3}
ARMS = {
    "DynNEAT": ne.DynNEAT(population_size=100),
    "DynNEAT, the paper's preset": ne.papers.dynneat_arms()["DynNEAT"].replace(population_size=100),
    "NEAT": ne.NEAT(population_size=100),
    "AdaptiveGASP": ne.AdaptiveGASP(population_size=100),
    "GASP": ne.GASP(),
    "SpeciesDE": ne.SpeciesDE(**SPECIES_DE),
    "DynNEAT, direct": ne.DynNEAT(population_size=100, threshold=0.3, **DIRECT),
    "DynamicSharing, direct": ne.DynamicSharing(radius=0.3, **DIRECT),
    "SpeciesConservation, direct": ne.SpeciesConservation(population_size=84, radius=0.3, **DIRECT),
    "SpeciesDE with one species, direct": ne.SpeciesDE(
        population_size=50, genomes_per_species=50, radius=2, **DIRECT
    ),
    "SpeciesDE, direct": ne.SpeciesDE(**SPECIES_DE, **DIRECT),
}

if __name__ == "__main__":
    study = ne.sweep(ARMS, PEAKS, 100 * PEAKS.change_every, seeds=20, keep_populations=False)
    patient = PEAKS.replace(change_every=10 * PEAKS.change_every)
    slowly = ne.sweep(ARMS, patient, 10 * patient.change_every, seeds=10, keep_populations=False)
    columns = {
        "Offline error": tools.cells(study, "offline_error", "DynNEAT", 1),
        "With 50,000 between changes": tools.cells(slowly, "offline_error", "DynNEAT", 1),
    }
    tools.print_table("Algorithm", columns)
