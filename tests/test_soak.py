import pytest
from soak import soak


@pytest.mark.slow
def test_a_short_soak_loses_no_reading_and_no_alarm(tmp_path):
    result = soak(tmp_path, days=30, kills=15)
    assert result["readings_committed_and_delivered"] >= 30 * 24 - 5
    assert (
        result["memory_mb"][1] < result["memory_mb"][0] + 2
        and result["file_handles"][1] <= result["file_handles"][0] + 2
    )
    crashes = result["oxygen_crashes"]
    assert crashes["others_told"] == crashes["others"] > 5
    assert crashes["in_catch_up_notices"] >= crashes["with_the_broker_down"] > 0
    assert crashes["unplugs_told"] == crashes["unplugs_with_the_broker_up"] > 0
