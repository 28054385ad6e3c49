-- What `Heads` compares. The last two differ after any change but a step, which only an owner takes.
-- name: head_of_execution
id, conversation_id, head_seq, version, case when worker_id is null then head_seq else 0 end

-- name: heads_among
select {head_of_execution} from executions where id in (select value from json_each(:executions))

-- All that another process can change, and all that have changed their status lately.
-- name: heads_in_motion
select {head_of_execution} from executions where id in (
    select id from executions indexed by executions_unfinished where status not in ('completed', 'failed', 'cancelled')
    union all
    select id from executions indexed by executions_by_worker where worker_id is not null
    union all
    select execution_id from effects indexed by effects_unsettled where state = 'unknown' and {unsettled}
    union all
    select execution_id from doubts indexed by doubts_running cross join effects
    where ended_at is null and effects.id = effect_id
    union all
    select execution_id from passages indexed by passages_open cross join effects
    where ended_at is null and effects.id = effect_id
    union all
    select execution_id from processes indexed by processes_running where state = 'running'
    union all
    select id from (select id from executions where status_at >= :since order by status_at desc limit :limit) as latest
)

-- name: count_of_status_changes
select count(*) from (select 1 from executions where status_at >= :since limit :limit) as latest
