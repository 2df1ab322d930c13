"""The ten tasks of Lueckmann et al., "Benchmarking Simulation-Based Inference", AISTATS 2021."""
