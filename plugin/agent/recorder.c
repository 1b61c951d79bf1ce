#include "agent/recorder.h"

#include "agent/backward.h"
#include "agent/interpreter.h"
#include "agent/levels.h"
#include "agent/live.h"
#include "agent/stacks.h"
#include "agent/system.h"
#include "snapshot/history.h"

#include <stdlib.h>
#include <string.h>

struct agent_control agent_control = {.magic = AGENT_MAGIC, .version = RECORDING_VERSION};

__attribute__((constructor)) static void read_environment(void)
{
    const char *value = getenv("GPUMEM_RECORD");
    if (value && strcmp(value, "1") == 0)
        agent_control.request |= 1;
}

/* Left until the first event, so a process that never uses CUDA pays nothing. Another thread does
 * not wait for it, and its event goes unrecorded. */
static struct recording *open_recording(void)
{
    static bool begun;
    struct recording *recording =
        __atomic_exchange_n(&begun, true, __ATOMIC_ACQUIRE) ? NULL : system_map(sizeof *recording);
    if (!recording)
        return NULL;
    recording->stack_count = recording->text_size = 1;
    interpreter_open();
    backward_open(recording);
    PUBLISH(agent_control.recording, recording);
    return recording;
}

static void restart(struct recording *recording, uint64_t request)
{
    PUBLISH(recording->event_count, 0);
    for (int i = 0; i < RECORDING_DEVICES; i++)
        if (recording->devices[i])
            levels_restart(recording->devices[i], recording->stack_count);
    recording->request = request;
}

static void add_block(struct recording *recording, struct recorded_device *device,
                      const struct recorded_event *event)
{
    struct recorded_block block = {event->address, event->time, event->stack,
                                   event->size / RECORDING_SIZE_UNIT};
    if (live_add(recording, block))
        levels_tally(device, &block, 1);
    else
        recording->lost_blocks++;
}

static void note(struct recording *recording, uint64_t request, const char *task,
                 struct recorded_event *event)
{
    if (!recording->devices[event->device])
        PUBLISH(recording->devices[event->device], system_map(sizeof(struct recorded_device)));
    struct recorded_device *device = recording->devices[event->device];
    if (!device)
        return;
    /* Also while it is switched off: the address may next be another block's. */
    struct recorded_block freed = {0};
    if (event->address && live_take(recording, event->address, &freed))
        levels_tally(device, &freed, -1);
    if (!(request & 1))
        return;

    if (recording->request != request)
        restart(recording, request);
    event->time = system_time();
    event->stack =
        event->kind == EVENT_FREE ? freed.stack : stacks_current(recording, backward_base(task));
    if (event->kind == EVENT_ALLOCATE)
        add_block(recording, device, event);
    levels_note(device, event);
    recording->events[recording->event_count % RECORDING_EVENTS] = *event;
    PUBLISH(recording->event_count, recording->event_count + 1);
}

void recorder_note(struct recorded_event event)
{
    uint64_t request = __atomic_load_n(&agent_control.request, __ATOMIC_RELAXED);
    struct recording *recording = __atomic_load_n(&agent_control.recording, __ATOMIC_ACQUIRE);
    if (!recording && request & 1)
        recording = open_recording();
    if (!recording || event.device >= RECORDING_DEVICES)
        return;
    const char *task = event.kind == EVENT_FREE ? NULL : backward_task();
    system_lock();
    note(recording, request, task, &event);
    system_unlock();
}
