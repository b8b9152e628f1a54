package exchange

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/progress"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestAuditFindsEachKindOfImbalance(t *testing.T) {
	const inPool, inRun = "the pool says*", "*fragments unaccounted for*"
	overfill := func(r *run, _ *producer) { r.partition.Logs[0].Append(make([]byte, 1000)) }
	for _, tt := range []struct {
		consumers int
		spoil     func(*run, *producer)
		want      string
	}{
		{1, func(r *run, _ *producer) { r.hub.Pool.NewLocal().Require(1, 0) }, inPool},
		{1, func(r *run, _ *producer) { r.claim.Repay(-r.hub.Pool.Stats().Total/2 - 1) }, inPool},
		{1, func(r *run, _ *producer) { r.state = dropped }, "*it has ended and was not freed"},
		{1, func(r *run, _ *producer) { r.channels[0].ends.AddReport(frame.Position{}) }, "*1 channels and 1 reports*"},
		{1, func(r *run, _ *producer) { r.members = []*member{{membership: &membership{}}} }, "*it has 1 members*"},
		{1, func(r *run, p *producer) { r.gate.Spend(&p.allowance.account, 1) }, "*0 bytes retained and is charged for 1"},
		{1, func(r *run, _ *producer) { r.channels[0].fragments++ }, inRun},
		{1, overfill, inRun},
		{2, overfill, inRun},
		{1, func(r *run, p *producer) { // the claim is one byte short of its slack, a batch and the credit
			r.gate.Spend(&p.allowance.account, 1000)
			p.retention.Add(progress.Batch{Bytes: 1000})
			r.claim.Require(r.claim.Shape().SlackBytes+p.allowance.account.Held()+999, 0)
		}, inRun},
	} {
		t.Run("", func(t *testing.T) {
			hub := newRouteBench(t, selector.Int64, 100, tt.consumers).hub
			check.Equal(t, hub.Audit(), nil)
			tt.spoil(hub.runs[0], hub.runs[0].producers[0])
			check.Prints(t, hub.Audit(), tt.want)
		})
	}
}

func TestAChannelKeepsOnlySoManyHeadersBesideItsLog(t *testing.T) {
	var c channel
	for range 2 * maxHeaders {
		c.added(time.Time{}, header{})
	}
	check.Equal(t, c.headers.Len(), maxHeaders)
}

func TestALinkDoesNotKeepTheBufferOfALongControlFrame(t *testing.T) {
	b := newRouteBench(t, selector.Int64, 100, 1)
	l := b.consumers[0]
	send(l, frame.TypeDeclaration, frame.Declaration{Schema: string(make([]byte, frame.MaxSchemaBytes))})
	b.round()
	b.round()
	check.Equal(t, cap(l.head)+cap(l.queued) < budget.LinkBytes, true)
}
