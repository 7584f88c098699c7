# The guide to refused writes, which needs the hooks of the guest's kernel.
. tests/cluster/guides.sh

test_guide_to_errors_instead_of_kills() {
    enter_checkout
    sed -i "/^spec:/a\\  nodeName: $GUEST" deploy/examples/store.yaml
    follow_guide refuse
}

run_cases test_guide_to_errors_instead_of_kills
