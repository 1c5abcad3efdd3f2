#!/bin/sh
# Prints the stacks of a hung workload's Go, Java, Python and Node processes, on Linux:
#
#   PYTHONFAULTHANDLER=1 NODE_OPTIONS=--trace-sigint \
#       contain run --timeout 10m --before-stop ./stacks.sh -- make test
#
# Go, Python and Node print theirs on their own standard error, and then exit.

program() { basename "$(readlink "/proc/$1/exe")"; }

# Java comes first, since the others' deaths could end it.
for pid in $CONTAIN_PIDS; do
	if [ "$(program "$pid")" = java ]; then
		echo "== java (pid $pid)"
		jstack "$pid"
	fi
done

dying=
for pid in $CONTAIN_PIDS; do
	case $(program "$pid") in
	python*) signal=ABRT ;;
	node*) signal=INT ;;
	*) if grep -qas 'Go buildinf:' "/proc/$pid/exe"; then signal=QUIT; else continue; fi ;;
	esac
	echo "== $(program "$pid") (pid $pid)"
	kill -s "$signal" "$pid" && dying="$dying $pid"
done

# The stop signal follows as soon as this script ends, so give them ten seconds to print.
tries=100
for pid in $dying; do
	while [ -e "/proc/$pid/exe" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done
done
