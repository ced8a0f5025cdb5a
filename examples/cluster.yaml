# A Ray cluster of GPU nodes on AWS. It has not been launched. docs/clusters.md gives the commands
# that return the three REPLACE values. Run `ray up` from the repository's root.
cluster_name: langcomm
max_workers: 7
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  # Terminate nodes. By default Ray only stops on-demand nodes, and their volumes are still billed.
  cache_stopped_nodes: false
auth: {ssh_user: ubuntu}

# Ray reads each node type's CPU and GPU counts from EC2.
head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config: &node_config
      # One L4 GPU, 8 vCPUs and 32 GiB.
      InstanceType: g6.2xlarge
      # Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 26.04), which has Python 3.14 and a
      # driver for torch's CUDA 13. Ray's default image is Ubuntu 18.04 with CUDA 11.2.
      ImageId: REPLACE_WITH_IMAGE_ID
      # The security group that Ray would create accepts SSH from every address.
      SecurityGroupIds: [REPLACE_WITH_SECURITY_GROUP_ID]
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  worker:
    min_workers: 0
    resources: {}
    node_config:
      <<: *node_config
      # A trial on a reclaimed node resumes from its checkpoint.
      InstanceMarketOptions: {MarketType: spot}

file_mounts: {"~/rllib-langcomm": .}
rsync_exclude: [.git]
rsync_filter: [.gitignore]

# `ray up` reruns these after any change to this file or the repository, so each is idempotent.
setup_commands:
  - sudo apt-get update -qq
  - >-
    sudo env DEBIAN_FRONTEND=noninteractive
    apt-get install -y -qq -o DPkg::Lock::Timeout=300 nfs-common python3.14-venv
  # Tune requires one directory that every node can write checkpoints to.
  - sudo mkdir -p /mnt/results
  - &mount_results >-
    mountpoint -q /mnt/results ||
    sudo mount -t nfs4 REPLACE_WITH_FILE_SYSTEM_ID.efs.us-west-2.amazonaws.com:/ /mnt/results
  - sudo chown ubuntu /mnt/results
  - test -x ~/venv/bin/pip || python3.14 -m venv ~/venv
  # Ray sources ~/.bashrc before each command. LD_LIBRARY_PATH could make torch load the image's
  # CUDA libraries instead of its own.
  - >-
    line='source ~/venv/bin/activate; unset LD_LIBRARY_PATH';
    grep -qxF "$line" ~/.bashrc || echo "$line" >> ~/.bashrc
  # PyPI's torch for Linux is the CUDA build. The autoscaler imports boto3, which requires an older
  # python-dateutil than constraints.txt pins.
  - >-
    cd ~/rllib-langcomm &&
    pip install -q -c <(grep -v ^python-dateutil= constraints.txt) -e '.[cluster]' boto3
  # Fails here, and not in every trial, if torch cannot use the GPU.
  - python -c 'import torch; torch.ones(1, device="cuda")'
# Replaces Ray's default, a second installation of boto3.
head_setup_commands: []

# After a reboot, `ray up` runs only these, so they mount the file system too.
head_start_ray_commands:
  - *mount_results
  - ray stop
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - *mount_results
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
