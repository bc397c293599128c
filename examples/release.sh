#!/bin/sh
# release.sh VERSION: asks where to deploy, and then whether to. Run it beside `interrupt-bridge up`.
set -eu
version=$1

# Any exit code but 0 ends the script here.
region=$(interrupt-bridge ask "Where should $version go?" --option eu --option us --expires-in 1h)

status=0
interrupt-bridge ask "Deploy $version to $region?" --command "make deploy REGION=$region" \
    --expires-in 15m >/dev/null || status=$?
case $status in
0) make deploy "REGION=$region" ;;
1) echo "Somebody said no." ;;
3) echo "Nobody answered." ;;
*) echo "There is no decision." ;;
esac
exit $status
