# AEComm over 10 prototypes, as in LG-ToM's tables, on Predator-Prey with vision 0.
aecomm-prototypes-pp-v0:
  run: AEComm
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 3000000}
  config:
    seed: 0
    env_config: {vision: 0}
    num_envs_per_env_runner: 512
    train_batch_size: 8192
    minibatch_size: 2048
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.005], [100%, 0]]
    entropy_coeff: [[0%, 0.015], [100%, 0]]
    gamma: 0.99
    lambda: 0.9
    team_reward: 0.5
    hidden_size: 128
    speaker: prototypes
    vocabulary_size: 10
