#!/usr/bin/env bash
# Trains one fold on two hosts, made as network namespaces, with torchrun. Each has its own store and output folder.
# Needs root and iproute2. Run it from the repository's root.
set -euo pipefail
project=$PWD
scratch=$(mktemp -d)
trap 'ip netns delete cloudseg0; ip netns delete cloudseg1; rm -rf "$scratch"' EXIT

ip netns add cloudseg0
ip netns add cloudseg1
ip link add wire0 netns cloudseg0 type veth peer name wire1 netns cloudseg1
for host in 0 1; do
    ip -n "cloudseg$host" address add "10.77.0.$((host + 1))/24" dev "wire$host"
    ip -n "cloudseg$host" link set "wire$host" up
    ip -n "cloudseg$host" link set lo up
done

jobs=()
for host in 0 1; do
    mkdir "$scratch/host$host"
    (
        cd "$scratch/host$host"
        ip netns exec "cloudseg$host" env OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME="wire$host" \
            "$project/.venv/bin/torchrun" --nnodes 2 --node-rank "$host" --master-addr 10.77.0.1 --master-port 29500 \
            "$project/train.py" data=demo resize=64x96 cache.dir=cache 2>&1 | sed "s/^/host $host: /"
    ) &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done
ls -d "$scratch"/host?/cache/64x96* "$scratch"/host0/runs/*/submission.csv
test ! -e "$scratch/host1/runs"
