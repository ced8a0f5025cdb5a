# LG-ToM as its paper trains it on Predator-Prey with vision 0: REINFORCE with RMSProp.
# As there, the message head is paid the intrinsic reward alone, and the embeddings are raw.
# The paper names no batch size or discount, so those are our choices.
lg-tom-paper-recipe:
  run: LGToM
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 5000000}
  config:
    seed: 0
    env_config: {vision: 0}
    dataset: "builtin:pp_v0"
    policy_loss: reinforce
    optimizer_name: rmsprop
    lr: 0.001
    gamma: 0.99
    lambda: 1
    num_envs_per_env_runner: 16
    rollout_fragment_length: 40
    train_batch_size: 640
    minibatch_size: 640
    hidden_size: 256
    head_layers: 0
    vocabulary_size: 10
    language_dim: 256
    whiten: false
    centre_values: false
    message_task_weight: 0
    influence_weight: 0.1
    tom_weight: 1.0
    # The vocabulary that this weight teaches is ours. In the paper no token has a target.
    language_weight: 0
