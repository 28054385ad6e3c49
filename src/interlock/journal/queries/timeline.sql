-- name: timeline_events
select seq, at, type, subject_id, data, attempt_id from events
where execution_id = :execution and seq > :seq order by seq limit :limit

-- name: timeline_events_about
select seq, at, type, subject_id, data, attempt_id from events
where execution_id = :execution and seq >= :first and seq <= :last and subject_id in ({listed}) order by seq

-- name: timeline_last_heard
select at from events where execution_id = :execution and seq < :seq and attempt_id = :attempt
order by seq desc limit 1

-- name: timeline_effects
select {timeline_effect} from ({listed}) as listed cross join effects {timeline_arguments}
where effects.id = listed.value

-- name: timeline_effects_upto
select {timeline_effect} from effects {timeline_arguments}
where effects.execution_id = :execution and planned_seq <= :seq

-- name: timeline_effects_inherited
select {timeline_effect}, turn from inheritances cross join effects {timeline_arguments}
where inheritances.execution_id = :execution and effects.id = inheritances.subject_id order by turn

-- name: timeline_effect
effects.id, planned_seq, name, kind, operation, state, reason, effects.abandoned, substr(body, 1, :excerpt),
effects.execution_id, case when state = 'succeeded' and dispatches = 0 and reason is null then report_seq end

-- name: timeline_arguments
left join contents on contents.execution_id = effects.execution_id
    and contents.seq = coalesce(edit_seq, planned_seq) and kind != 'model' and :excerpt > 0

-- name: timeline_waits
select * from waits where id in ({listed}) order by opened_seq

-- name: timeline_commands
select * from commands
where tenant = (select tenant from executions where id = :execution) and id in ({listed}) and execution_id = :execution
order by accepted_seq

-- name: timeline_children
select id, program, status, reason, created_at, status_at from executions where parent_id = :execution order by rowid

-- Grows with each new child, and with each change of a child's status.
-- name: timeline_children_version
select cast(coalesce(sum(version), 0) as bigint) from executions where parent_id = :execution

-- In two stages, or PostgreSQL would go through the whole store by age.
-- name: executions_of_run_page
with members as materialized ({executions_of_runs})
select * from members where (created_at, id) > (:at, :id) order by created_at, id limit :limit
