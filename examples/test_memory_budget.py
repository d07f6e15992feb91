from memory_budget import prompt_tokens


def test_only_full_history_keeps_growing():
    full, window, summary = prompt_tokens().values()
    assert full[-1] == 19_600
    assert set(window[10:]) == {5_100}
    assert max(summary[25:]) == max(summary[:25]) < 5_500
