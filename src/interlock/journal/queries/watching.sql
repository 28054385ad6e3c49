-- name: open_browser_takeovers
select waits.id from executions
join waits on waits.execution_id = executions.id and waits.state = 'open'
join effects on effects.id = waits.effect_id
where executions.conversation_id = :conversation and waits.kind = 'takeover' and effects.name = 'browser_takeover'
order by waits.opened_at, waits.id

-- name: latest_browser_call
select effects.execution_id, coalesce(outcome_seq, head_seq) from executions
join effects on effects.execution_id = executions.id
where executions.conversation_id = :conversation and dispatches > 0 and effects.kind = 'capability'
    and substr(effects.name, 1, 8) = 'browser_'
order by effects.updated_at desc limit 1

-- name: attempt_started_before
select data from events where execution_id = :execution and seq <= :seq and type = 'attempt_started'
order by seq desc limit 1
