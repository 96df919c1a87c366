#!/bin/bash
# jars.sh hbase | hdfs: fetches a profile of pom.xml into .tools/NAME/lib, unless it is there.
set -euo pipefail
HERE=$(dirname "$(readlink -f "$0")")
LIB=$(readlink -f "$HERE/../../..")/.tools/$1/lib
if cmp -s "$HERE/pom.xml" "$LIB/pom.xml"; then exit; fi
if ! command -v mvn >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y maven default-jdk-headless >/dev/null
fi
rm -rf "$LIB"
mvn --batch-mode --quiet -f "$HERE/pom.xml" "-P$1" -Dhadoop.profile=3.0 dependency:copy-dependencies \
  -DincludeScope=runtime "-DoutputDirectory=$LIB"
cp "$HERE/pom.xml" "$LIB/"
