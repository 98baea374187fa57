package operator

import (
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
)

// installLogger sends the logs of the controllers and of client-go to one JSON log.
func installLogger(settings *options.Options) (_ logr.Logger, flush func(), _ error) {
	level, err := zap.ParseAtomicLevel(settings.LogLevel)
	if err != nil {
		return logr.Logger{}, nil, err
	}
	sink, err := zap.Config{
		Level: level, Encoding: "json", DisableCaller: true, DisableStacktrace: true,
		OutputPaths:      strings.Split(settings.LogOutputPaths, ","),
		ErrorOutputPaths: strings.Split(settings.LogErrorOutputPaths, ","),
		EncoderConfig: zapcore.EncoderConfig{
			LevelKey: "level", TimeKey: "time", NameKey: "logger", MessageKey: "message",
			EncodeLevel: zapcore.CapitalLevelEncoder, EncodeTime: zapcore.ISO8601TimeEncoder, EncodeDuration: zapcore.StringDurationEncoder,
		},
	}.Build()
	if err != nil {
		return logr.Logger{}, nil, fmt.Errorf("opening --log-output-paths and --log-error-output-paths: %w", err)
	}
	logger := zapr.NewLogger(sink)
	log.SetLogger(logger)
	klog.SetLogger(logger)
	// Syncing a terminal or a pipe fails, and there is nowhere left to say so.
	return logger, func() { _ = sink.Sync() }, nil
}
