from acl import sequences


def test_random_calls_give_statuses():
    outcomes = [x for seed in range(3) for x in sequences.run(seed, operators=2)]
    assert set(outcomes) >= {"accepted", "accepted launches", "refused with 161002"}
