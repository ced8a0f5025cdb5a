# GLC beside a team with no channel, on Predator-Prey with vision 1, over three seeds.
seeds:
  run: {grid_search: [GLC, NoComm]}
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 600000}
  config:
    seed: {grid_search: [0, 1, 2]}
    env_config: {vision: 1}
    lr: [[0%, 0.004], [100%, 0]]
