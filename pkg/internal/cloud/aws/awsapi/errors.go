package awsapi

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Code returns AWS's error code, or "" if err is not an answer from AWS.
func Code(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// Message returns AWS's own message, or "" if err is not an answer from AWS.
func Message(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return Shorten(answer.ErrorMessage())
	}
	return ""
}

// Shorten fits a message of AWS's to an event. It drops the long encoded text
// that ends a denial.
func Shorten(message string) string {
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")
	return fmt.Sprintf("%.600s", message)
}

// Summary describes err for a condition. It leaves out request IDs and ports,
// which would make every repeat of a failure a change of status.
func Summary(err error) string {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return Shorten(err.Error())
	}
	if code := Code(err); code != "" {
		return fmt.Sprintf("%s %s failed with %s: %s", call.Service(), call.Operation(), code, Message(err))
	}
	return fmt.Sprintf("%s %s got no answer; check the controller's credentials, its network and its log", call.Service(), call.Operation())
}

// Denied reports whether a code means that the caller lacks permission.
func Denied(code string) bool {
	switch code {
	case "UnauthorizedOperation", "AuthFailure", "PendingVerification", "OptInRequired", "Blocked":
		return true
	}
	return strings.HasPrefix(code, "AccessDenied")
}

// Throttled reports whether a code means that a rate limit was passed.
func Throttled(code string) bool {
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	return throttled
}

// Refused reports whether AWS answered that it did not carry out one attempt at
// a call. A time-out, a broken connection or a server's fault leaves that open.
func Refused(err error) bool {
	code := Code(err)
	if Throttled(code) {
		return true
	}
	if _, timedOut := retry.DefaultRetryableErrorCodes[code]; timedOut || code == "" {
		return false
	}
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return false
	}
	status := response.HTTPStatusCode()
	// EC2 reports a lack of capacity as a server's fault.
	return status/100 == 4 && status != http.StatusRequestTimeout || code == "InsufficientInstanceCapacity"
}
