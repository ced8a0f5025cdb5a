# The image for examples/rayjob.yaml. It has not been built. See docs/clusters.md.
# Unlike the slim variant, this base image has wget, which KubeRay's probes can call.
FROM python:3.14-trixie

# PyPI's torch includes the CUDA libraries. GKE mounts the node's driver in this directory.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

COPY . /opt/rllib-langcomm
RUN cd /opt/rllib-langcomm && pip install --no-cache-dir -c constraints.txt '.[cluster]'
