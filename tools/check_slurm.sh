#!/usr/bin/env bash
# Runs the tests that need Slurm or torchrun; any arguments go to pytest. Needs root, and Debian's
# slurmctld, slurmd, slurm-client, munge and iproute2.
#
# The one-node cluster has its own network, with loopback alone, and its own process tree, which
# ends with this script. So it can meet no real cluster, and no daemon or job is left behind.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:/usr/sbin"

if [ $$ != 1 ]; then
  for program in slurmctld slurmd sbatch munged ip; do
    command -v $program >/dev/null || { echo "$program is not installed" >&2; exit 1; }
  done
  [ "$(id -u)" = 0 ] || { echo "slurmd needs root" >&2; exit 1; }
  CFPERF_TEST_CLUSTER=$(mktemp -d)
  trap 'rm -rf "$CFPERF_TEST_CLUSTER"' EXIT
  export CFPERF_TEST_CLUSTER
  # In the background a shell ignores SIGINT, and every daemon and job would inherit that.
  env --default-signal=INT \
    unshare --net --uts --pid --mount-proc --fork --kill-child tools/check_slurm.sh "$@"
  exit
fi

cluster=${CFPERF_TEST_CLUSTER:?this script cannot be the first process of a container}
trap 'exit 130' INT TERM
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo finds nothing while there is only 127.0.0.1

chmod 755 "$cluster"
mkdir "$cluster/state" "$cluster/spool"
mungekey --keyfile="$cluster/munge.key"
munged --key-file="$cluster/munge.key" --socket="$cluster/munge.socket" \
  --pid-file="$cluster/munge.pid" --log-file="$cluster/munge.log" --seed-file="$cluster/munge.seed"

export SLURM_CONF=$cluster/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
# A requeued job waits for its old credential to expire.
AuthInfo=socket=$cluster/munge.socket,cred_expire=5
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
SlurmctldLogFile=$cluster/slurmctld.log
SlurmdLogFile=$cluster/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
EOF
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format=%t | grep -qx idle; do sleep 0.5; done' ||
  { tail "$cluster"/*.log >&2; exit 1; }

GLOO_SOCKET_IFNAME=lo pytest tests/cluster "$@"
