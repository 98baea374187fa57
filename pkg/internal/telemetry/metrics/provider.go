package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/model"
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
	cloud.Provider
	controller string
}

// CloudCall gives a controller's call to a provider a deadline, and counts it.
func CloudCall(ctx context.Context, provider cloud.ClassKind, controller, method string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	start := time.Now()
	err := do(ctx)
	CloudSeconds.WithLabelValues(controller, method, provider.Cloud().Name).Observe(time.Since(start).Seconds())
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		code := ""
		if failure, ok := errors.AsType[*cloud.LaunchError](err); ok {
			code = failure.Code
		}
		CloudErrors.WithLabelValues(controller, method, provider.Cloud().Name, code).Inc()
	}
	return err
}

func query[T any](ctx context.Context, m measured, method string, do func(context.Context) (T, error)) (result T, err error) {
	err = CloudCall(ctx, m, m.controller, method, func(ctx context.Context) (err error) {
		result, err = do(ctx)
		return err
	})
	return result, err
}

func (m measured) Preview(ctx context.Context, class model.NodeClass) (model.NodeClass, error) {
	return query(ctx, m, "ResolveClass", func(ctx context.Context) (model.NodeClass, error) { return m.Provider.Preview(ctx, class) })
}

func (m measured) InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error) {
	return query(ctx, m, "GetInstanceTypes", func(ctx context.Context) ([]*catalog.InstanceType, error) {
		return m.Provider.InstanceTypes(ctx, class)
	})
}

func (m measured) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	instance, err := query(ctx, m, "Create", func(ctx context.Context) (*cloud.Instance, error) { return m.Provider.Launch(ctx, request) })
	if err == nil {
		Launches.WithLabelValues("success").Inc()
	} else if ctx.Err() == nil {
		Launches.WithLabelValues("failure").Inc()
	}
	return instance, err
}

func (m measured) Get(ctx context.Context, providerID string) (*cloud.Instance, error) {
	return query(ctx, m, "Get", func(ctx context.Context) (*cloud.Instance, error) { return m.Provider.Get(ctx, providerID) })
}

func (m measured) List(ctx context.Context) ([]*cloud.Instance, error) {
	return query(ctx, m, "List", m.Provider.List)
}

func (m measured) Terminate(ctx context.Context, providerID string) error {
	return CloudCall(ctx, m, m.controller, "Delete", func(ctx context.Context) error { return m.Provider.Terminate(ctx, providerID) })
}

func (m measured) TagRegistered(ctx context.Context, providerID, nodeName, claimName string) error {
	return CloudCall(ctx, m, m.controller, "Tag", func(ctx context.Context) error { return m.Provider.TagRegistered(ctx, providerID, nodeName, claimName) })
}
