package metrics

import (
	"context"
	"errors"
	"time"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// callTimeout keeps a connection that hangs from taking a worker for good.
const callTimeout = 2 * time.Minute

// Measured returns a provider whose calls have a deadline and are counted for
// the named controller.
func Measured(provider cloud.Provider, controller string) cloud.Provider {
	return measured{provider, controller}
}

type measured struct {
	provider   cloud.Provider
	controller string
}

func (m measured) call(ctx context.Context, method string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	start := time.Now()
	err := do(ctx)
	CloudSeconds.WithLabelValues(m.controller, method, "aws").Observe(time.Since(start).Seconds())
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		code := ""
		if failure, ok := errors.AsType[*cloud.LaunchError](err); ok {
			code = failure.Code
		}
		CloudErrors.WithLabelValues(m.controller, method, "aws", code).Inc()
	}
	return err
}

func query[T any](ctx context.Context, m measured, method string, do func(context.Context) (T, error)) (result T, err error) {
	err = m.call(ctx, method, func(ctx context.Context) (err error) {
		result, err = do(ctx)
		return err
	})
	return result, err
}

func (m measured) ResolveClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	return m.call(ctx, "ResolveClass", func(ctx context.Context) error { return m.provider.ResolveClass(ctx, class) })
}

func (m measured) ReleaseClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	return m.call(ctx, "ReleaseClass", func(ctx context.Context) error { return m.provider.ReleaseClass(ctx, class) })
}

func (m measured) InstanceTypes(ctx context.Context, class *awsv1.EC2NodeClass) ([]*catalog.InstanceType, error) {
	return query(ctx, m, "GetInstanceTypes", func(ctx context.Context) ([]*catalog.InstanceType, error) {
		return m.provider.InstanceTypes(ctx, class)
	})
}

func (m measured) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	instance, err := query(ctx, m, "Create", func(ctx context.Context) (*cloud.Instance, error) { return m.provider.Launch(ctx, request) })
	if err == nil {
		Launches.WithLabelValues("success").Inc()
	} else if ctx.Err() == nil {
		Launches.WithLabelValues("failure").Inc()
	}
	return instance, err
}

func (m measured) Get(ctx context.Context, providerID string) (*cloud.Instance, error) {
	return query(ctx, m, "Get", func(ctx context.Context) (*cloud.Instance, error) { return m.provider.Get(ctx, providerID) })
}

func (m measured) List(ctx context.Context) ([]*cloud.Instance, error) {
	return query(ctx, m, "List", m.provider.List)
}

func (m measured) Terminate(ctx context.Context, providerID string) error {
	return m.call(ctx, "Delete", func(ctx context.Context) error { return m.provider.Terminate(ctx, providerID) })
}

func (m measured) TagRegistered(ctx context.Context, providerID, nodeName, claimName string) error {
	return m.call(ctx, "Tag", func(ctx context.Context) error { return m.provider.TagRegistered(ctx, providerID, nodeName, claimName) })
}

func (m measured) Subnets(class *awsv1.EC2NodeClass) []catalog.Subnet {
	return m.provider.Subnets(class)
}
