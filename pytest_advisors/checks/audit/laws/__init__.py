"""The laws, one in each module. To add one, write its module and list it here."""

from pytest_advisors.checks.audit.laws import (
    answer_arrives,
    history,
    honest_failure,
    instructions_stay,
    isolation,
    masking_holds,
    modes_agree,
    nothing_dropped,
    overlap,
    question_arrives,
    recovers,
    terminates,
    text_is_data,
    tools,
    valid_prompt,
)

# When one turn breaks several, the first in this list is nearest the cause.
LAWS = tuple(
    module.LAW
    for module in (
        terminates,
        isolation,
        valid_prompt,
        masking_holds,
        text_is_data,
        overlap,
        tools,
        honest_failure,
        recovers,
        question_arrives,
        instructions_stay,
        history,
        answer_arrives,
        nothing_dropped,
        modes_agree,
    )
)
