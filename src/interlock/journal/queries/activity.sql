-- The limit cuts off history only.
-- name: activity_conversations
select conversation_id from executions where status not in ('completed', 'failed', 'cancelled')
union
select conversation_id from effects indexed by effects_unsettled cross join executions on executions.id = execution_id
where (outcome_seq is null or state = 'unknown') and state = 'unknown'
union
select conversation_id from (
    select conversation_id from executions group by conversation_id order by max(status_at) desc limit :limit
) as latest

-- name: activity_executions
select * from executions where {in_activity} order by created_at, rowid

-- name: activity_effects
select effects.* from executions cross join effects indexed by effects_unsettled on execution_id = executions.id
where {in_activity} and (outcome_seq is null or state = 'unknown')

-- name: activity_waits
select waits.* from executions cross join waits on execution_id = executions.id
where {in_activity} and state = 'open' order by opened_at, opened_seq

-- name: activity_commands
select commands.* from executions cross join commands on execution_id = executions.id
where {in_activity} and state = 'accepted'

-- name: activity_latest_chat
select conversation_id from executions
where conversation_id >= 'chat-' and conversation_id < 'chat.' and parent_id is null
    and program in (:agent, :agent || '/call')
order by created_at desc limit 1

-- name: activity_live_questions
select waits.* from executions cross join waits on execution_id = executions.id
where worker_id = :worker and state = 'open' and waits.attempt_id is not null

-- name: in_activity
conversation_id in (select value from json_each(:conversations))
