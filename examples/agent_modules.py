"""Trains LG-ToM with one module per agent under multi-agent PPO. Signal requires communication."""

from ray.rllib.algorithms.ppo import PPOConfig

from langcomm_envs.signal import Signal
from rllib_langcomm import start_ray
from rllib_langcomm.stock import with_agent_modules


def log_success(*, episode, metrics_logger, **kwargs):
    info, *_ = episode.get_infos(-1).values()
    metrics_logger.log_value("success_rate", float(info["success"]), window=200)


config = (
    PPOConfig()
    .environment("signal", env_config={"max_steps": 2})
    .multi_agent(
        policies=set(Signal.agents), policy_mapping_fn=lambda agent, episode, **kwargs: agent
    )
    .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
    .training(train_batch_size_per_learner=256, minibatch_size=128, num_epochs=4, lr=0.01)
    .training(entropy_coeff=0.03, grad_clip=0.5)
    .rl_module(model_config={"max_seq_len": 3})
    .callbacks(on_episode_end=log_success)
    .debugging(seed=0)
)
config = with_agent_modules(config, "LGToM", hidden_size=32)

if __name__ == "__main__":
    start_ray()
    algorithm = config.build_algo()
    for _ in range(60):
        metrics = algorithm.train()["env_runners"]
        env_steps, success_rate = metrics["num_env_steps_sampled_lifetime"], metrics["success_rate"]
        print(f"{env_steps:.0f} env steps: success rate {success_rate:.2f}")
        if success_rate > 0.9:
            break
    algorithm.stop()
