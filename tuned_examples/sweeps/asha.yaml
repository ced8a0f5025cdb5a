# Samples GLC's rate, entropy bonus and loss weights on USAR; ASHA stops the slow learners early.
asha:
  run: GLC
  env: usar
  stop: {num_env_steps_sampled_lifetime: 300000}
  num_samples: 24
  scheduler: asha
  scheduler_config:
    metric: env_runners/episode_len_mean
    mode: min
    time_attr: num_env_steps_sampled_lifetime
    grace_period: 50000
    max_t: 300000
    reduction_factor: 2
  config:
    seed: 0
    lr: {loguniform: [1e-3, 1e-2]}
    entropy_coeff: {loguniform: [3e-3, 5e-2]}
    language_weight: {uniform: [0.1, 1.0]}
    contrastive_weight: {choice: [0.003, 0.01, 0.1]}
