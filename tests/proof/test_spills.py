import pytest

from mcsynth import verify


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [("ebx", "ebx", "ok"), ("ecx", "ebx", "refuted"), ("ebx", "ecx", "refuted")],
)
def test_a_spill_on_one_path_is_not_seen_on_the_other(first, second, status):
    code = f"push {first}; test edx, edx; jz 1f; mov [esp], {second}; 1: pop eax"
    assert verify("mov eax, ebx", code, scratch="flags", stack_scratch=4).status == status
