# The grid of the GLC paper's Table 9: the contrastive weight in three games, over three seeds.
# As there, no weight is annealed, and the other two have their best values for the game.
contrastive-pp-v0:
  run: GLC
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 2000000}
  config:
    seed: {grid_search: [0, 1, 2]}
    env_config: {vision: 0}
    lr: [[0%, 0.004], [100%, 0]]
    language_weight: 0.5
    reconstruction_weight: 0.1
    contrastive_weight: {grid_search: [0.1, 0.5, 1.0]}

contrastive-pp-v1:
  run: GLC
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 600000}
  config:
    seed: {grid_search: [0, 1, 2]}
    env_config: {vision: 1}
    lr: [[0%, 0.004], [100%, 0]]
    language_weight: 0.5
    reconstruction_weight: 0.1
    contrastive_weight: {grid_search: [0.1, 0.5, 1.0]}

contrastive-usar:
  run: GLC
  env: usar
  stop: {num_env_steps_sampled_lifetime: 300000}
  config:
    seed: {grid_search: [0, 1, 2]}
    env_config: {rules: reference}
    lr: [[0%, 0.004], [100%, 0]]
    language_weight: 1.0
    reconstruction_weight: 0.5
    contrastive_weight: {grid_search: [0.1, 0.5, 1.0]}
