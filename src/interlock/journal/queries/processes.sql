-- name: processes_running
select * from processes indexed by processes_running where state = 'running'

-- name: processes_running_in_conversation
select * from processes indexed by processes_running where state = 'running' and conversation_id = :conversation
order by started_at, id

-- name: processes_running_in
select * from processes indexed by processes_by_execution
where execution_id in (select value from json_each(:ids)) and state = 'running' order by started_at, id

-- name: processes_awaited
select * from processes indexed by processes_running where state = 'running' and exists (
    select 1 from waits where target = processes.id and waits.state = 'open' and (due_at is null or due_at > :now)
        and exists (select 1 from executions where executions.id = waits.execution_id and status = 'waiting')
)

-- name: process_of_effect
select * from processes indexed by processes_by_execution
where execution_id = :execution and effect_id = :effect and command_seq > (
    select coalesce(max(seq), 0) from events
    where execution_id = :execution and type = 'effect_resolved' and subject_id = :effect
        and data like '%"verdict":"not_applied"%'
)

-- name: processes_newest
select * from processes
where (started_at, id) < (:at, :id) and (state = :state or :state is null) and {of_accessible_execution}
order by started_at desc, id desc limit :limit

-- name: processes_newest_of_conversation
select * from processes indexed by processes_by_conversation
where conversation_id = :conversation and (started_at, id) < (:at, :id) and (state = :state or :state is null)
    and (:everyone or execution_id in (select value from json_each(:ids))) and {of_accessible_execution}
order by started_at desc, id desc limit :limit

-- name: accessible_processes_by_prefix
select * from processes where id >= :low and id < :high and {of_accessible_execution} order by id limit 5

-- name: processes_of_conversation_by_prefix
select * from processes where id >= :low and id < :high and conversation_id = :conversation order by id limit 5

-- name: forget_process
delete from processes where id = :id

-- name: forget_update
delete from updates where id = :id

-- name: updates_to_watch
select processes.* from updates cross join processes
where processes.id = updates.id and (not reported or ended_at > :since) order by started_at

-- name: updates_of_conversation
select updates.* from updates cross join processes where processes.id = updates.id and conversation_id = :conversation

-- name: prune_updates
delete from updates where id in (select id from processes where execution_id in ({listed}))

-- name: prune_processes
delete from processes where execution_id in ({listed})

-- name: processes_of_executions
select * from processes indexed by processes_by_execution where execution_id in ({listed})
