# GLC with no language on mpe2's simple_spread, with discrete and with continuous actions.
spread:
  run: GLC
  env: "mpe2.simple_spread_v4:parallel_env"
  stop: {num_env_steps_sampled_lifetime: 120000}
  config:
    seed: 0
    env_config: {continuous_actions: {grid_search: [false, true]}}
    language_weight: 0
    gamma: 0.9
