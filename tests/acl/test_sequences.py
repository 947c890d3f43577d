from acl import sequences


def test_random_calls_give_statuses():
    names = "aclnnNeg", "aclnnNonzero", "aclnnForeachNeg"
    outcomes = {x for seed, name in enumerate(names) for x in sequences.run(seed, 2, name)}
    assert outcomes >= {"accepted launches", "accepted with a finding", "refused with 161002"}
