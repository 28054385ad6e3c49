-- name: waits_of_execution
select * from waits where execution_id = :execution order by opened_seq

-- name: waits_open
select * from waits indexed by waits_open_at_position
where execution_id = :execution and state = 'open' order by opened_seq

-- name: waits_for_people_below
with recursive {below}
select waits.* from below cross join waits indexed by waits_open_at_position cross join executions
where waits.execution_id = below.id and waits.state = 'open' and executions.id = below.id
    and waits.kind in ('approval', 'question', 'reconciliation', 'budget', 'takeover')
order by executions.rowid, opened_seq

-- name: wait_open_at
select * from waits where execution_id = :execution and position = :position and state = 'open'

-- name: waits_open_for
select * from waits where target = :target and state = 'open' order by opened_at, opened_seq

-- name: waits_of_effect
select * from waits where effect_id = :effect order by opened_seq

-- name: waits_inherited
select waits.* from inheritances join waits on waits.id = inheritances.subject_id
where inheritances.execution_id = :execution order by turn

-- name: event_of_subject_before
select * from events where execution_id = :execution and seq < :seq and type = :type and subject_id = :subject
order by seq desc limit 1

-- name: inbox_kinds
-- With what an approval asks, since that says whom it bars.
select kind, (
    select body from contents
    where contents.execution_id = waits.execution_id and seq = opened_seq and kind in ('approval', 'takeover')
) from waits
where state = 'open' and kind in ('approval', 'question', 'reconciliation', 'budget', 'takeover')
    and (kind = 'reconciliation' or due_at is null or due_at > :now) and {of_accessible_execution}
order by opened_at limit :limit
