#!/bin/bash
# A real single-process HBase and its Thrift server, for tests and benchmarks. Needs Java 17 and Maven.
#
#   hbase.sh start | stop              an empty HBase; the jars are fetched on first use
#   hbase.sh start-thrift PORT [ARGUMENT...] | stop-thrift PORT     the same Thrift server, or a further one
#   hbase.sh run COMMAND...            start, run the command with TEST_HBASE_PORT set, stop
#
# TEST_HBASE_PORT (19090) is the Thrift server's port; ZooKeeper takes the next one. Each port has its own HBase.
# TEST_HBASE_BIND (127.0.0.1) is the Thrift server's address.
set -euo pipefail
HERE=$(dirname "$(readlink -f "$0")")
TOOLS=$(readlink -f "$HERE/../../..")/.tools
export TEST_HBASE_PORT=${TEST_HBASE_PORT:-19090}
BIND=${TEST_HBASE_BIND:-127.0.0.1}
STATE=$TOOLS/hbase/run-$TEST_HBASE_PORT

configure() {
  mkdir -p "$STATE/conf"
  {
    echo '<configuration>'
    while read -r name value; do echo "<property><name>$name</name><value>$value</value></property>"; done <<END
hbase.cluster.distributed false
hbase.unsafe.stream.capability.enforce false
hbase.rootdir file://$STATE/data
hbase.tmp.dir $STATE/tmp
hbase.wal.provider filesystem
hbase.master.info.port -1
hbase.regionserver.info.port -1
hbase.thrift.info.port -1
hbase.master.port 0
hbase.regionserver.port 0
hbase.master.ipc.address 127.0.0.1
hbase.regionserver.ipc.address 127.0.0.1
hbase.master.hostname localhost
hbase.unsafe.regionserver.hostname localhost
hbase.zookeeper.quorum 127.0.0.1
hbase.zookeeper.property.clientPortAddress 127.0.0.1
hbase.zookeeper.property.clientPort $((TEST_HBASE_PORT + 1))
hbase.zookeeper.property.dataDir $STATE/zookeeper
hbase.thrift.minWorkerThreads 200
hbase.master.wait.on.regionservers.timeout 1000
hbase.master.wait.on.regionservers.interval 200
hbase.procedure.remote.dispatcher.delay.msec 5
hbase.assignment.dispatch.wait.msec 5
zookeeper.session.timeout.localHBaseCluster 120000
END
    echo '</configuration>'
  } >"$STATE/conf/hbase-site.xml"
}

launch() {
  local name=$1 flags=()
  for package in java.io java.nio sun.nio.ch java.lang java.lang.reflect jdk.internal.ref java.util \
    java.util.concurrent jdk.internal.misc sun.net.dns sun.net.util; do
    flags+=(--add-opens "java.base/$package=ALL-UNNAMED")
  done
  java -Xmx2g -XX:+UseParallelGC "${flags[@]}" -Djava.net.preferIPv4Stack=true \
    -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true \
    -cp "$STATE/conf:$HERE:$TOOLS/hbase/lib/*" "${@:2}" </dev/null >"$STATE/$name.log" 2>&1 &
  echo $! >"$STATE/$name.pid"
  disown
}

running() { [ -f "$STATE/$1.pid" ] && grep -qaF "$STATE/conf" "/proc/$(cat "$STATE/$1.pid")/cmdline" 2>/dev/null; }

end() {
  if running "$1"; then kill -KILL "$(cat "$STATE/$1.pid")"; fi
  while running "$1"; do sleep .1; done
}

await() {
  for _ in $(seq 1500); do
    sleep .2
    if "${@:2}" 2>/dev/null; then return; fi
    running "$1" || break
  done
  tail -n 30 "$STATE/$1.log" >&2
  echo "HBase's $1 did not start" >&2
  return 1
}

listening() { : <>"/dev/tcp/$BIND/$1"; }

start_thrift() {
  launch "thrift-$1" org.apache.hadoop.hbase.thrift.ThriftServer -b "$BIND" -p "$@" start
  await "thrift-$1" listening "$1"
}

stop() {
  for file in "$STATE"/*.pid; do end "$(basename "$file" .pid)"; done
  rm -rf "$STATE"
}

start() {
  if running master; then echo "HBase already runs on port $TEST_HBASE_PORT" >&2; exit 1; fi
  "$HERE/jars.sh" hbase
  stop
  configure
  launch master org.apache.hadoop.hbase.master.HMaster start
  await master grep -q 'Master has completed initialization' "$STATE/master.log"
  start_thrift "$TEST_HBASE_PORT"
}

case "${1:-}" in
start) start ;;
stop) stop ;;
stop-thrift) end "thrift-$2" ;;
start-thrift) start_thrift "${@:2}" ;;
run) running master || trap stop EXIT; start; "${@:2}" ;;
*) sed -n '2,9s/^# \?//p' "$0"; exit 2 ;;
esac
