-- name: effect_by_id
select * from effects where id = :id

-- name: effects_of_execution
select * from effects where execution_id = :execution order by planned_seq

-- name: effects_unsettled
select * from effects indexed by effects_unsettled
where execution_id = :execution and {unsettled} order by planned_seq

-- name: unsettled
(outcome_seq is null or state = 'unknown') and (state != 'dispatched' or operation = 'mutation')

-- name: effects_in_flight
select * from effects where execution_id = :execution and state = 'dispatched' order by planned_seq

-- name: effects_inherited
select effects.* from inheritances join effects on effects.id = inheritances.subject_id
where inheritances.execution_id = :execution order by turn

-- Identical writes whose outcome nobody here has heard, and that no person has been shown.
-- name: effects_holding_repeats
select effects.* from effects indexed by effects_holding_repeats
join executions on executions.id = effects.execution_id
where fingerprint in (select value from json_each(:fingerprints)) and effects.id != :effect
    and operation = 'mutation' and (state = 'unknown' or effects.reason = 'reported' or unheard)
    and (state != 'failed' or effects.reason = 'reported')
    and (conversation_id = :conversation or run_id = :run) and {not_released}

-- Each write asks this. In this form both stores probe the index once for each fingerprint, whatever their statistics.
-- name: effects_may_have_twins
select 1 from json_each(:fingerprints) where (
    select 1 from effects indexed by effects_holding_repeats
    where fingerprint = value and operation = 'mutation' and (state = 'unknown' or reason = 'reported' or unheard)
    limit 1
) = 1
union all
select 1 from executions where run_id = :run and origin_id is not null
limit 1

-- Identical writes by the run's other lines, less those that this line inherited or acknowledged.
-- name: effects_of_other_lines
select effects.* from executions join effects on effects.execution_id = executions.id
where conversation_id = :conversation and run_id = :run and executions.id not in (select value from json_each(:line))
    and fingerprint in (select value from json_each(:fingerprints)) and operation = 'mutation'
    and (state in ('dispatched', 'succeeded', 'unknown') or effects.reason = 'reported')
    and not exists (
        select 1 from inheritances where subject_id = effects.id
            and inheritances.execution_id in (select value from json_each(:line))
    )
    and not exists (
        select 1 from twins where effect_id = effects.id and holder_id in (select value from json_each(:line))
    )
    and {not_released}

-- name: not_released
not exists (
    select 1 from waits join twins on twins.holder_id = waits.id
    where waits.effect_id = :effect and waits.state = 'answered' and twins.effect_id = effects.id
)

-- name: effects_twinned
select effects.* from twins join effects on effects.id = twins.effect_id where holder_id = :holder

-- Each as all of its carriers leave it: a call that a gateway took on has ended only once it has ended there too.
-- name: doubts_of_effect
select doubts.effect_id, doubts.dispatch, worker_id,
    case
        when gateway_id is null or doubts.ended_at >= passages.ended_at then doubts.ended_at
        when doubts.ended_at is not null then passages.ended_at
    end,
    coalesce(doubts.late_result_seq, passages.late_result_seq)
from doubts left join passages on passages.effect_id = doubts.effect_id and passages.dispatch = doubts.dispatch
where doubts.effect_id = :effect order by doubts.dispatch

-- name: passages_open_in
select * from passages where gateway_id = :gateway and ended_at is null

-- name: doubts_running_in
select * from doubts where worker_id = :worker and ended_at is null

-- name: inheritances_of_execution
select * from inheritances where execution_id = :execution order by turn

-- name: effects_inherited_after
select effects.*, turn from inheritances join effects on effects.id = inheritances.subject_id
where inheritances.execution_id = :execution and turn > :place order by turn limit :limit

-- By way of the events, which are in the order of the plans.
-- name: effects_planned_after
select effects.*, seq from events cross join effects
where events.execution_id = :execution and seq > :place and effects.id = subject_id and planned_seq = seq
order by seq limit :limit
