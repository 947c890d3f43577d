import os

import pytest

from opsmith.runtime import limits

V1 = """\
30 25 0:26 {top} /sys/fs/cgroup/cpuset rw shared:9 - cgroup cgroup rw,cpuset
31 25 0:27 {top} /sys/fs/cgroup/cpu,cpuacct rw shared:10 - cgroup cgroup rw,cpu,cpuacct
32 25 0:28 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
"""
V2 = """\
22 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw
30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate
"""
V1_GROUPS = "5:memory:/pod/box\n4:cpu,cpuacct:/pod/box\n3:cpuset:/other\n0::/\n"


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lay out a machine with 64 processors, and return its root."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)

    def lay_out(groups, mounts, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        files |= {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return str(tmp_path)

    return lay_out


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("/", {"cpu.max": "200000 100000\n"}, 2),
        ("/", {"cpu.max": "150000 100000\n"}, 2),
        ("/", {"cpu.max": "1000 100000\n"}, 1),
        ("/", {"cpu.max": "max 100000\n"}, 64),
        ("/", {"cpu.max": "12800000 100000\n"}, 64),
        ("/", {"cpu.max": "100000 0\n"}, 64),
        ("/a/b", {"a/b/cpu.max": "200000 100000\n", "a/c/cpu.max": "100000 100000\n"}, 2),
        ("/a/b", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "800000 100000\n"}, 2),
        ("/a:b c", {"a:b c/cpu.max": "200000 100000\n"}, 2),
        ("/gone", {"cpu.max": "200000 100000\n"}, 2),
    ],
)
def test_a_cgroup_v2_quota(system, group, files, expected):
    assert limits.processors(system(f"0::{group}\n", V2, files)) == expected


@pytest.mark.parametrize(("quota", "expected"), [("200000", 2), ("-1", 64)])
@pytest.mark.parametrize(
    ("top", "folder"), [("/", "pod/box"), ("/", "pod"), ("/pod/box", "."), ("/elsewhere", ".")]
)
def test_a_cgroup_v1_quota(system, top, folder, quota, expected):
    files = {
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": f"{quota}\n",
        f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "100000\n",
    }
    assert limits.processors(system(V1_GROUPS, V1.format(top=top), files)) == expected


def test_a_mount_point_with_a_space(system):
    mounts = V2.replace("/sys/fs/cgroup", r"/sys/fs/cgroup/a\040b")
    assert limits.processors(system("0::/\n", mounts, {"a b/cpu.max": "200000 100000\n"})) == 2


def test_a_system_without_cgroups(system, tmp_path):
    assert limits.processors(str(tmp_path)) == 64
    assert limits.memory(str(tmp_path)) == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_a_cgroup_v2_memory_limit(system):
    files = {"a/memory.max": "2000000\n", "a/b/memory.max": "max\n", "a/b/memory.high": "3000000\n"}
    assert limits.memory(system("0::/a/b\n", V2, files)) == 2_000_000


def test_a_cgroup_v1_memory_limit(system):
    files = {
        "memory/memory.limit_in_bytes": "9223372036854771712\n",
        "memory/pod/box/memory.limit_in_bytes": "2000000\n",
    }
    assert limits.memory(system(V1_GROUPS, V1.format(top="/"), files)) == 2_000_000
